# A simulated persuasion mailing, written by `liftline demo --scenario voter`.
name: voter-demo
sources:
  people:    {path: voters.csv, id: voter_id}
  exposures: {path: mailing.csv, id: voter_id, time: mailed_on, arm: group}
  surveys:   {path: surveys.csv, id: voter_id, time: called_at, question: question, answer: response}
  events:    {path: donations.csv, id: voter_id, time: given_at, event: donation, value: amount}
  lookups:   {path: precincts.csv, key: precinct}
  votes:
    path: voters.csv
    id: voter_id
    voted_as: [P, A]  # at the polls, or absentee
    elections:
      g2020: {date: 2020-11-03, type: general}
      p2022: {date: 2022-06-07, type: primary}
      g2022: {date: 2022-11-08, type: general}
      p2024: {date: 2024-03-05, type: primary}
      g2024: {date: 2024-11-05, type: general}
experiment:
  control: no mail
  split: {no mail: 0.5, mail: 0.5}
  cluster: household
outcome:
  survey:
    question: Candidate support
    scale: [Strong opponent, Lean opponent, Undecided, Lean us, Strong us]
    no_answer: [Refused]
    measure: distance
  window_days: 14
features:
  sensitive: [religion]
policy:
  value: 10  # for one step along the scale
  costs: {mail: 0.8}
  budget: 6000
  unit: household
