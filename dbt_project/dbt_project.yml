name: liftline
config-version: 2
profile: liftline

flags:
  send_anonymous_usage_stats: false

models:
  liftline:
    +materialized: table
    staging:
      +materialized: view
    # What is read once, or a range of people at a time, is not worth storing.
    intermediate:
      int_behaviour: {+materialized: view}
      int_history: {+materialized: view}
      int_labels: {+materialized: view}
      int_one_hots: {+materialized: view}
    marts:
      features: {+materialized: view}
