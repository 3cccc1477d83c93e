models:
  - name: int_waves
    description: The waves, numbered in order of time, or in a table by name.
  - name: int_assignments
    description: Each person's first draw in each wave, which is the one that counts.
  - name: int_standing_waves
    description: Whether each wave is a standing holdout, in which returning people stayed in or out of control.
  - name: int_wave_starts
    description: >
      Controls are often logged at once, while sends leave a queue over minutes or days. Windows and features taken at
      those times would differ by arm, so everybody in such a wave counts from its first send.
  - name: int_exposures
    description: The assignments, each with its outcome window and the wave in which its arm was drawn.
  - name: int_outcome_parts
    description: Each part of the outcome that fell in an exposure's window.
  - name: int_orders
    description: The number, amount and discount of the orders in an exposure's window.
  - name: int_labels
    description: Each exposure's outcome, which is null while it is unknown.
  - name: int_unsent_effects
    description: The effect of each list that the log is silent on, which tells a week off from a broken export of sends.
  - name: int_snapshots
    description: The moments at which features are taken. There is one per closed exposure, and one per person in the audience.
  - name: int_spans
    description: The span of time that each exposed person's features look at.
  - name: int_contacts
    description: Messages that were sent, in the shape of events.
  - name: int_history
    description: Events and sends together.
  - name: int_activities
    description: The event types and messages that are common enough before exposures to become features.
  - name: int_behaviour
    description: Counts, sums and recency of each activity before a snapshot.
  - name: int_preferences
    description: Each common level's share of a person's events before a snapshot.
  - name: int_recent
    description: The newest events before a snapshot, for the sequence encoder, and the last survey answer.
  - name: int_voting
    description: Votes and turnout in the elections before a snapshot.
  - name: int_common_levels
    description: The levels that enough people have to be learnt from, with codes for those of large categories.
  - name: int_levels
    description: The levels of each category that are common enough to get a column.
  - name: int_one_hots
    description: Each record's level of each category, or `other`, and its code.

unit_tests:
  - name: label_window_includes_its_start_and_not_its_end
    model: int_outcome_parts
    given:
      - input: source('raw', 'logged_parts')
        rows: []
      - input: source('raw', 'outcome_events')
        rows: [{part_id: 0, event_type: purchase, measure: count, weight: 1}]
      - input: source('raw', 'event_types')
        rows: [{type_id: 0, event_type: purchase}, {type_id: 1, event_type: view}]
      - input: ref('int_exposures')
        format: csv
        rows: |
          exposure_id,person_key,window_start,window_end
          1,1,2026-03-01 09:00:00,2026-03-08 09:00:00
          2,2,2026-03-01 09:00:00,2026-03-08 09:00:00
          3,3,2026-03-01 09:00:00,2026-03-08 09:00:00
          4,4,2026-03-01 09:00:00,2026-03-08 09:00:00
          5,5,2026-03-01 09:00:00,2026-03-08 09:00:00
      - input: ref('stg_events')
        format: csv
        rows: |
          person_key,event_at,type_id
          1,2026-03-01 08:59:59,0
          2,2026-03-01 09:00:00,0
          2,2026-03-02 09:00:00,0
          3,2026-03-08 08:59:59,0
          4,2026-03-08 09:00:00,0
          5,2026-03-02 09:00:00,1
    expect:
      rows: [{exposure_id: 2, value: 2}, {exposure_id: 3, value: 1}]

  - name: orders_count_within_the_window_or_by_their_row_of_the_log
    model: int_orders
    given:
      - input: ref('int_exposures')
        format: csv
        rows: |
          exposure_id,person_key,source_row,window_start,window_end
          1,1,1,2026-03-01 09:00:00,2026-03-08 09:00:00
          2,2,2,2026-03-01 09:00:00,2026-03-08 09:00:00
      - input: source('raw', 'orders')
        format: csv
        rows: |
          person_key,source_row,ordered_at,orders,order_amount
          1,,2026-03-01 08:59:59,1,1000
          1,,2026-03-01 09:00:00,1,80
          1,,2026-03-02 09:00:00,0,-30
          1,,2026-03-08 09:00:00,1,1000
          2,2,,1,20
    expect:
      rows: [{exposure_id: 1, orders: 1, order_amount: 50}, {exposure_id: 2, orders: 1, order_amount: 20}]

  - name: an_open_window_is_unknown_and_an_empty_one_is_zero
    model: int_labels
    given:
      - {input: "source('raw', 'settings')", rows: [{measure: any}]}
      - {input: "ref('stg_answers')", rows: []}
      - {input: "ref('stg_votes')", rows: []}
      - input: ref('int_exposures')
        rows: [{exposure_id: 1, is_open: false}, {exposure_id: 2, is_open: false}, {exposure_id: 3, is_open: true}]
      - input: ref('int_outcome_parts')
        rows: [{exposure_id: 2, weighted: 1}, {exposure_id: 2, weighted: 1}, {exposure_id: 3, weighted: 1}]
    expect:
      rows: [{exposure_id: 1, outcome: 0}, {exposure_id: 2, outcome: 1}, {exposure_id: 3, outcome: null}]

  - name: a_window_closes_at_the_cutoff_and_a_standing_wave_looks_back
    model: int_exposures
    given:
      - input: source('raw', 'settings')
        rows: [{label_cutoff: "2026-03-15 00:00:00", delay_days: 0.5, window_days: 6.5}]
      - input: ref('int_wave_starts')
        rows: [{wave_number: 1, first_logged: "2026-02-28", last_logged: "2026-03-03", starts_at: "2026-03-01"}]
      - input: ref('int_standing_waves')
        rows: [{wave_number: 1, is_standing: false}, {wave_number: 2, is_standing: true}]
      - input: ref('int_assignments')
        format: csv
        rows: |
          exposure_id,person_key,wave_number,exposed_at
          11,1,1,2026-03-02 05:00:00
          12,1,2,2026-03-08 00:00:00
          22,2,2,2026-03-08 00:00:01
    expect:
      format: csv
      rows: |
        exposure_id,drawn_in_wave,features_at,window_start,window_end,is_open
        11,1,2026-03-01 00:00:00,2026-03-01 12:00:00,2026-03-08 00:00:00,false
        12,1,2026-03-01 00:00:00,2026-03-08 12:00:00,2026-03-15 00:00:00,false
        22,2,2026-03-08 00:00:01,2026-03-08 12:00:01,2026-03-15 00:00:01,true

  - name: arms_that_were_logged_apart_share_the_start_of_their_wave_or_day
    model: int_wave_starts
    given:
      - {input: "source('raw', 'settings')", rows: [{min_share_sent: 0.05, late_days: 3}]}
      - {input: "ref('int_waves')", rows: [{wave: late, wave_number: 4}]}
      - {input: "ref('stg_late_sends')", rows: [{main_wave: late, is_new: true, lacks_an_arm: true}]}
      # In wave 1 the controls were logged the day before, and there was a proof. In 2 and 4 both arms arrive alike.
      # Wave 3 was sent over a week, and its first day had a queue.
      - input: ref('int_assignments')
        format: sql
        rows: |
          select wave_number, arm, arm = 'mail' as is_contact, cast(logged_at as timestamp) as exposed_at, null as list_number
          from (values
              (1, 'held', '2026-03-01 18:00:00', 40), (1, 'mail', '2026-02-27 12:00:00', 1),
              (1, 'mail', '2026-03-02 09:00:00', 20), (1, 'mail', '2026-03-02 09:20:00', 20),
              (2, 'held', '2026-03-02 09:00:00', 20), (2, 'held', '2026-03-02 20:00:00', 22),
              (2, 'mail', '2026-03-02 09:00:00', 22), (2, 'mail', '2026-03-02 20:00:00', 20),
              (3, 'held', '2026-03-02 09:00:00', 40),
              (3, 'mail', '2026-03-02 09:10:00', 10), (3, 'mail', '2026-03-08 09:00:00', 30),
              (4, 'held', '2026-03-02 09:00:00', 9), (4, 'held', '2026-03-03 09:00:00', 1),
              (4, 'mail', '2026-03-02 09:00:00', 9), (4, 'mail', '2026-03-03 09:00:00', 1)
          ) as times(wave_number, arm, logged_at, size)
          inner join range(40) as numbers(number) on number < size
    expect:
      format: csv
      rows: |
        wave_number,last_logged,starts_at
        1,2026-03-02 09:20:00,2026-03-02 09:00:00
        3,2026-03-02 09:10:00,2026-03-02 09:10:00
        4,2026-03-03 09:00:00,2026-03-02 09:00:00

  - name: the_first_exposure_in_a_wave_counts
    model: int_assignments
    given:
      - input: ref('int_waves')
        rows: [{wave: soon, wave_number: 1}, {wave: late, wave_number: 2}]
      - input: ref('stg_exposures')
        format: csv
        rows: |
          person_key,wave,exposed_at,arm,is_draw
          1,late,2026-03-09 00:00:00,coupon,true
          1,late,2026-03-08 00:00:00,holdout,true
          1,soon,2026-03-01 00:00:00,coupon,false
          2,soon,2026-03-02 00:00:00,coupon,true
          2,soon,2026-03-01 00:00:00,coupon,true
          2,late,2026-03-08 00:00:00,holdout,true
    expect:
      format: csv
      rows: |
        person_key,wave_number,exposed_at,arm,in_two_arms
        1,2,2026-03-08 00:00:00,holdout,true
        2,1,2026-03-01 00:00:00,coupon,false
        2,2,2026-03-08 00:00:00,holdout,false

  - name: voting_history_stops_before_the_exposure
    model: int_voting
    given:
      - input: ref('int_snapshots')
        rows:
          - {snapshot_id: 1, person_key: 1, reported_by: "2024-11-05 12:00:00"}
          - {snapshot_id: 2, person_key: 2, reported_by: "2024-11-05 09:00:00"}
      - input: ref('stg_votes')
        format: csv
        rows: |
          person_key,election_at,election_type,voted
          1,2020-11-03 00:00:00,general,true
          1,2022-11-08 00:00:00,general,false
          1,2024-10-26 00:00:00,primary,true
          1,2024-11-05 00:00:00,general,true
    expect:
      rows:
        - {snapshot_id: 1, item_id: 0, votes: 2, elections_since_last_vote: 0, days_since_last_vote: 10.5}
        - {snapshot_id: 1, item_id: 1, votes: 1, elections_since_last_vote: 1, days_since_last_vote: 1463.5}
        - {snapshot_id: 1, item_id: 2, votes: 1, elections_since_last_vote: 0, days_since_last_vote: 10.5}
        - {snapshot_id: 2, item_id: 0, votes: 0, elections_since_last_vote: null, days_since_last_vote: null}
        - {snapshot_id: 2, item_id: 1, votes: 0, elections_since_last_vote: null, days_since_last_vote: null}
        - {snapshot_id: 2, item_id: 2, votes: 0, elections_since_last_vote: null, days_since_last_vote: null}

  - name: an_unseen_level_is_other
    model: int_one_hots
    given:
      - input: ref('int_levels')
        rows:
          - {item_id: 1, attribute_id: 1, level_key: leeds}
          - {item_id: 2, attribute_id: 1, level_key: other}
      - input: ref('int_common_levels')
        rows:
          - {attribute_id: 1, level_key: leeds, code: 71}
          - {attribute_id: 1, level_key: york, code: 72}
      - input: source('raw', 'categories')
        rows:
          - {record_id: 1, attribute_id: 1, level: LEEDS}
          - {record_id: 2, attribute_id: 1, level: Oslo}
          - {record_id: 3, attribute_id: 1, level: York}
    expect:
      rows:
        - {record_id: 1, item_id: 1, code: 71}
        - {record_id: 2, item_id: 2, code: null}
        - {record_id: 3, item_id: 2, code: 72}
