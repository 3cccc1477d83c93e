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
