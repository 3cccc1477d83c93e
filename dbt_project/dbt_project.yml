name: liftline
config-version: 2
profile: liftline

flags:
  send_anonymous_usage_stats: false

# What changes the SQL itself. A run sets these, and every other setting is data in raw.settings.
vars:
  time_zone: UTC
  stratum_columns: 1
  dated_people: false
  # The optional parts that the campaign does not need. Most are the tags below.
  unused: []

models:
  liftline:
    +materialized: table
    # What is read once, or a range of people at a time, is not worth storing.
    # No model is ephemeral: a process parses once, and dbt would inline the SQL that it compiled for an earlier run.
    staging:
      +materialized: view
      stg_answers: {+materialized: table, +tags: answers}
      stg_votes: {+tags: votes}
      stg_exposures: {+materialized: table}
      controls:
        +materialized: table
        stg_control_times: {+tags: control_times}
        stg_held_out: {+tags: holdout_twins}
        stg_holdout_twins: {+tags: holdout_twins}
        stg_holdout_waves: {+tags: holdout_waves}
      draws:
        +materialized: table
        stg_always_on: {+tags: always_on}
        stg_first_exposures: {+tags: first_exposures}
        stg_strata: {+tags: strata}
      late:
        +materialized: table
        +tags: late_sends
        stg_own_rows: {+materialized: view}
      lists:
        +materialized: table
        +tags: lists
        stg_listed: {+materialized: view}
    intermediate:
      int_behaviour: {+materialized: view}
      int_history: {+materialized: view}
      int_labels: {+materialized: view}
      int_one_hots: {+materialized: view}
      int_orders: {+tags: orders}
      int_preferences: {+tags: preferences}
      int_recent: {+tags: recent}
      int_unsent_effects: {+tags: unsent_effects}
      int_voting: {+tags: voting}
      int_wave_starts: {+tags: wave_starts}
    marts:
      features: {+materialized: view}
