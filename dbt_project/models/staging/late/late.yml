# An email service sends part of a wave a day or two late. In the user's own experiments, these models keep those
# sends in their wave. A published list needs none of this: the ledger has its people, and they share one window.
models:
  - name: stg_own_rows
    description: The rows of the user's own experiments, each with its local day.
  - name: stg_trailing_days
    description: >
      The days that may hold late sends. Each is within experiment.late_days of a main day and has at most a third of
      its rows, and together they have at most half. A day in a run of large days is no main day, and nor is one whose
      small days go on for longer than late_days.
  - name: stg_late_sends
    description: >
      A trailing day joins its main day's wave unless it is another experiment: one with another arm, another split, or
      the same people drawn afresh.
    columns:
      - {name: lacks_an_arm, description: "Whether some arm was not late. The wave then gets one start, in int_wave_starts."}
      - {name: is_new, description: "False for a further row of somebody who was logged on the main day."}

unit_tests:
  - name: the_sends_of_a_list_are_not_the_users_own
    model: stg_own_rows
    overrides: {vars: {time_zone: Europe/Berlin}}
    given:
      - {input: "ref('stg_list_sends')", rows: [{source_row: 2}]}
      - input: ref('stg_logged_exposures')
        rows:
          - {source_row: 1, arm: Held, exposed_at: "2026-03-01 23:30:00"}
          - {source_row: 2, arm: mail, exposed_at: "2026-03-02"}
          - {source_row: 3, exposed_at: "2026-03-02"}
    expect:
      rows: [{source_row: 1, sent_on: "2026-03-02", arm_key: held}]

  - name: small_days_trail_a_large_one_but_not_in_a_daily_experiment
    model: stg_trailing_days
    given:
      - {input: "source('raw', 'settings')", rows: [{late_days: 3}]}
      - input: ref('stg_own_rows')
        format: sql
        rows: |
          select logged_wave, cast(day as date) as sent_on, cast(day as timestamp) as exposed_at
          from (values
              ('late', '2026-03-02', 17), ('late', '2026-03-03', 2), ('late', '2026-03-04', 1), ('late', '2026-03-06', 1),
              ('twice a week', '2026-03-02', 17), ('twice a week', '2026-03-03', 3),
              ('twice a week', '2026-03-04', 17), ('twice a week', '2026-03-05', 3),
              ('quiet weekend', '2026-03-05', 10), ('quiet weekend', '2026-03-06', 10), ('quiet weekend', '2026-03-07', 2),
              ('launch', '2026-03-02', 20), ('launch', '2026-03-03', 2), ('launch', '2026-03-04', 2),
              ('launch', '2026-03-05', 2), ('launch', '2026-03-06', 2),
              ('too many', '2026-03-02', 10), ('too many', '2026-03-03', 3), ('too many', '2026-03-04', 3)
          ) as days(logged_wave, day, size)
          inner join range(20) as numbers(number) on number < size
    expect:
      format: csv
      rows: |
        logged_wave,sent_on,main_day
        late,2026-03-03,2026-03-02
        late,2026-03-04,2026-03-02
        twice a week,2026-03-03,2026-03-02
        twice a week,2026-03-05,2026-03-04

  - name: late_sends_join_their_wave_and_another_experiment_does_not
    model: stg_late_sends
    given:
      - {input: "source('raw', 'settings')", rows: [{wave_every: day}]}
      - input: ref('stg_trailing_days')
        format: csv
        rows: |
          logged_wave,sent_on,main_day,main_at,main_size
          controls on time,2026-03-03,2026-03-02,2026-03-02 09:00:00,2
          both late,2026-03-03,2026-03-02,2026-03-02 09:00:00,2
          no controls logged,2026-03-03,2026-03-02,2026-03-02 09:00:00,1
          other arm,2026-03-03,2026-03-02,2026-03-02 09:00:00,2
          drawn afresh,2026-03-03,2026-03-02,2026-03-02 09:00:00,2
      - input: ref('stg_own_rows')
        format: csv
        rows: |
          source_row,logged_wave,person_key,arm_key,sent_on
          1,controls on time,1,held,2026-03-02
          2,controls on time,2,mail,2026-03-02
          3,controls on time,3,mail,2026-03-03
          4,controls on time,2,mail,2026-03-03
          5,both late,1,held,2026-03-02
          6,both late,2,mail,2026-03-02
          7,both late,3,mail,2026-03-03
          8,both late,4,held,2026-03-03
          9,no controls logged,1,mail,2026-03-02
          10,no controls logged,2,mail,2026-03-03
          11,other arm,1,held,2026-03-02
          12,other arm,2,mail,2026-03-02
          13,other arm,3,call,2026-03-03
          14,drawn afresh,1,held,2026-03-02
          15,drawn afresh,2,mail,2026-03-02
          16,drawn afresh,1,mail,2026-03-03
    expect:
      format: csv
      rows: |
        source_row,main_wave,is_new,lacks_an_arm
        3,controls on time,true,true
        4,controls on time,false,true
        7,both late,true,false
        8,both late,true,false
        10,no controls logged,true,true
