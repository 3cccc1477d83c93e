models:
  - name: int_labels
    data_tests:
      - grain: {arguments: {columns: [exposure_id]}}

unit_tests:
  - name: label_window_includes_its_start_and_not_its_end
    model: int_outcome_parts
    given:
      - input: source('raw', 'logged_parts')
        rows: []
      - input: source('raw', 'outcome_events')
        rows: [{part_id: 0, event_type: purchase, measure: count, weight: 1}]
      - input: ref('int_exposures')
        format: csv
        rows: |
          exposure_id,person_id,exposed_at,window_end
          1,just_before,2026-03-01 09:00:00,2026-03-08 09:00:00
          2,at_start,2026-03-01 09:00:00,2026-03-08 09:00:00
          3,last_second,2026-03-01 09:00:00,2026-03-08 09:00:00
          4,at_end,2026-03-01 09:00:00,2026-03-08 09:00:00
          5,other_event,2026-03-01 09:00:00,2026-03-08 09:00:00
      - input: ref('stg_events')
        format: csv
        rows: |
          person_id,event_at,event_type
          just_before,2026-03-01 08:59:59,purchase
          at_start,2026-03-01 09:00:00,purchase
          at_start,2026-03-02 09:00:00,purchase
          last_second,2026-03-08 08:59:59,purchase
          at_end,2026-03-08 09:00:00,purchase
          other_event,2026-03-02 09:00:00,view
    expect:
      rows: [{exposure_id: 2, value: 2}, {exposure_id: 3, value: 1}]

  - name: an_open_window_is_unknown_and_an_empty_one_is_zero
    model: int_labels
    given:
      - {input: "source('raw', 'settings')", rows: [{measure: any}]}
      - {input: "source('raw', 'answers')", rows: []}
      - {input: "ref('stg_votes')", rows: []}
      - input: ref('int_exposures')
        rows: [{exposure_id: 1, is_open: false}, {exposure_id: 2, is_open: false}, {exposure_id: 3, is_open: true}]
      - input: ref('int_outcome_parts')
        rows: [{exposure_id: 2, weighted: 1}, {exposure_id: 2, weighted: 1}, {exposure_id: 3, weighted: 1}]
    expect:
      rows: [{exposure_id: 1, outcome: 0}, {exposure_id: 2, outcome: 1}, {exposure_id: 3, outcome: null}]

  - name: behaviour_windows_include_their_start_and_not_the_exposure
    model: int_behaviour
    given:
      - input: ref('int_snapshots')
        rows: [{snapshot_id: 1, person_id: a, features_at: "2026-04-01 00:00:00"}]
      - input: ref('stg_exposures')
        rows:
          - {person_id: a, exposed_at: "2026-03-04 00:00:00", arm: holdout, is_contact: false}
          - {person_id: a, exposed_at: "2026-03-18 00:00:00", arm: coupon, is_contact: true}
          - {person_id: a, exposed_at: "2026-04-01 00:00:00", arm: coupon, is_contact: true}
      - input: ref('stg_events')
        format: csv
        rows: |
          person_id,event_at,event_type,event_value
          a,2026-04-01 00:00:00,view,1
          a,2026-03-31 12:00:00,view,2
          a,2026-03-25 00:00:00,view,4
          a,2026-03-24 23:59:59,view,8
          a,2026-03-02 00:00:00,view,16
          a,2026-03-01 23:59:59,view,32
          a,2026-01-01 00:00:00,view,64
          a,2025-12-31 23:59:59,view,128
          a,2025-04-01 00:00:00,a_year_ago,1
          a,2025-03-31 23:59:59,too_old,1
          b,2026-03-31 00:00:00,view,256
    expect:
      format: csv
      rows: |
        activity,count_7d,count_30d,count_90d,value_7d,value_30d,value_90d,recency_days
        view,2,4,6,6,30,126,0.5
        a_year_ago,0,0,0,,,,365
        coupon,0,1,1,,,,14

  - name: a_window_closes_at_the_cutoff_and_a_standing_wave_looks_back
    model: int_exposures
    given:
      - input: source('raw', 'settings')
        rows: [{label_cutoff: "2026-03-15 00:00:00", window_days: 7}]
      - input: ref('int_standing_waves')
        rows: [{wave: w1, is_standing: false}, {wave: w2, is_standing: true}]
      - input: ref('int_assignments')
        format: csv
        rows: |
          person_id,wave,wave_number,exposed_at
          stayed,w1,1,2026-03-01 00:00:00
          stayed,w2,2,2026-03-08 00:00:00
          joined,w2,2,2026-03-08 00:00:01
    expect:
      format: csv
      rows: |
        person_id,wave,drawn_in_wave,features_at,window_end,is_open
        stayed,w1,1,2026-03-01 00:00:00,2026-03-08 00:00:00,false
        stayed,w2,1,2026-03-01 00:00:00,2026-03-15 00:00:00,false
        joined,w2,2,2026-03-08 00:00:01,2026-03-15 00:00:01,true

  - name: the_first_exposure_in_a_wave_counts
    model: int_assignments
    given:
      - input: ref('stg_exposures')
        format: csv
        rows: |
          person_id,wave,exposed_at,arm
          moved,late,2026-03-09 00:00:00,coupon
          moved,late,2026-03-08 00:00:00,holdout
          reminded,soon,2026-03-02 00:00:00,coupon
          reminded,soon,2026-03-01 00:00:00,coupon
    expect:
      format: csv
      rows: |
        person_id,wave_number,exposed_at,arm,in_two_arms
        moved,2,2026-03-08 00:00:00,holdout,true
        reminded,1,2026-03-01 00:00:00,coupon,false

  - name: voting_history_stops_before_the_exposure
    model: int_voting
    given:
      - input: ref('int_snapshots')
        rows:
          - {snapshot_id: 1, person_id: a, reported_by: "2024-11-05 12:00:00"}
          - {snapshot_id: 2, person_id: never, reported_by: "2024-11-05 09:00:00"}
      - input: ref('stg_votes')
        format: csv
        rows: |
          person_id,election_at,election_type,voted
          a,2020-11-03 00:00:00,general,true
          a,2022-11-08 00:00:00,general,false
          a,2024-10-26 00:00:00,primary,true
          a,2024-11-05 00:00:00,general,true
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
      - input: source('raw', 'categories')
        rows:
          - {record_id: 1, attribute_id: 1, level: LEEDS}
          - {record_id: 2, attribute_id: 1, level: Oslo}
    expect:
      rows: [{record_id: 1, item_id: 1}, {record_id: 2, item_id: 2}]
