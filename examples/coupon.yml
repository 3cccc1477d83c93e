# A simulated campaign, written by `liftline demo`.
name: demo
sources:
  people:    {path: people.csv, id: user_id}
  exposures: {path: sends.csv, id: user_id, time: sent_at, arm: variant, wave: batch}
  events:    {path: events.parquet, id: user_id, time: ts, type: action, value: amount}
  truth:     {path: truth.csv, id: user_id, uplift: uplift}
experiment:
  control: holdout
  split: {holdout: 0.7, coupon: 0.3}
outcome:
  events: [purchase]
  window_days: 7
policy:
  value: 40
  costs: {coupon: 1.5}
  budget: 15000
