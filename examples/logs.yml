# A recurring campaign, from its logs. Only `exposures`, and what the outcome needs, is required.
name: spring-coupon
timezone: Europe/London
schedule: 0 6 * * 1
sources:
  people: {path: people.csv, id: user_id}
  exposures: {path: sends/*.csv, id: user_id, time: sent_at, arm: variant, wave: batch}
  events: {path: events/*.parquet, id: user_id, time: ts, type: action, value: amount}
  votes: {path: history.csv, id: user_id, time: election_date, type: election_type}
  suppress: {path: opt_outs.csv, id: user_id}
experiment:
  control: holdout
  split: {holdout: 0.7, coupon: 0.3}
  cluster: household_id
outcome:
  events: [viewing, purchase]
  window_days: 7
features:
  exclude: [full_name]
policy:
  value: 40
  costs: {coupon: {contact: 0.1, redemption: 5}}
  budget: 20000
  frequency_cap: {contacts: 2, days: 30}
publish:
  formats: [csv, klaviyo]
  contacts: {email: email, phone: phone}
  phone_region: GB
