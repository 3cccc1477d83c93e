models:
  - name: stg_logged_exposures
    description: The log up to as-of, with a time for each control that had none.
  - name: stg_marked_exposures
    description: >
      The log, with late sends in their waves and the sends of published lists marked, and a row from the ledger for
      everybody whom those lists drew.
    columns:
      - {name: sent_for, description: "The list whose send this logged row is. It is a contact and no random draw."}
      - {name: list_number, description: "The list that drew this ledger row. It is a random draw and no contact."}
      - {name: is_own, description: "Whether the row is neither, and so belongs to an experiment of the user's own."}
      - {name: listed_at, description: "When features are taken, if that is before the exposure."}
  - name: stg_combined_exposures
    description: Adds the control rows of sources.holdout, which a log of sends lacks.
  - name: stg_exposures
    description: >
      Every exposure once the campaign's rules are applied. One with no wave goes by its day, week or month.
    columns:
      - {name: is_draw, description: "Whether the row is a random assignment, and so can enter a comparison."}
      - {name: is_contact, description: "Whether its arm is a message."}
      - {name: is_repeat, description: "Whether it follows the person's first exposure, where only that one counts."}
  - name: stg_audience
    description: Who may be listed. With no source of people, it is everybody who has an exposure.
  - name: stg_events
    description: Events, with values that add up alike in any order.
  - name: stg_votes
    description: Whether each person voted in each election that is over.
  - name: stg_answers
    description: >
      Survey answers, each with the span of time in which it was given: a whole local day, if it has only a date.
      Where a send has only a date, an answer of that day could have come before it or after, and is left out.

unit_tests:
  - name: a_control_that_borrows_a_time_after_as_of_is_left_out
    model: stg_logged_exposures
    given:
      - {input: "source('raw', 'settings')", rows: [{as_of: "2026-03-02 00:00:00"}]}
      - input: source('raw', 'exposures')
        rows:
          - {source_row: 1, exposed_at: "2026-03-01 23:59:59"}
          - {source_row: 2, exposed_at: "2026-03-02 00:00:00"}
          - {source_row: 3}
          - {source_row: 4}
      - input: ref('stg_control_times')
        rows: [{source_row: 3, borrowed_at: "2026-03-01 23:59:59"}, {source_row: 4, borrowed_at: "2026-03-02 00:00:00"}]
    expect:
      rows: [{source_row: 1, exposed_at: "2026-03-01 23:59:59"}, {source_row: 3, exposed_at: "2026-03-01 23:59:59"}]

  - name: with_undated_events_an_exposure_starts_at_local_midnight
    model: stg_marked_exposures
    overrides: {vars: {time_zone: Europe/Berlin}}
    given:
      - {input: "source('raw', 'settings')", rows: [{has_dates_only: true, is_reported_apart: false}]}
      - input: ref('stg_logged_exposures')
        rows: [{source_row: 1, exposed_at: "2026-03-01 23:30:00"}, {source_row: 2, exposed_at: "2026-03-08 09:00:00"}]
      - {input: "ref('stg_late_sends')", rows: []}
      - {input: "source('raw', 'always_periods')", rows: []}
      - {input: "ref('stg_list_sends')", rows: [{source_row: 2, list_wave: list-a, sent_at: "2026-03-09 09:00:00"}]}
      - {input: "ref('stg_list_assignments')", rows: [{list_number: 1, exposed_at: "2026-03-30 09:00:00"}]}
    expect:
      format: csv
      rows: |
        source_row,exposed_at,sent_for,list_number,is_own
        1,2026-03-01 23:00:00,,,true
        2,2026-03-08 23:00:00,list-a,,false
        ,2026-03-29 22:00:00,,1,false

  - name: a_send_to_somebody_added_by_hand_is_no_draw_while_they_are
    model: stg_marked_exposures
    given:
      - {input: "source('raw', 'settings')", rows: [{has_dates_only: false, is_reported_apart: false}]}
      - input: ref('stg_logged_exposures')
        format: csv
        rows: |
          source_row,person_key,exposed_at
          1,1,2026-03-01 09:00:00
          2,1,2026-03-08 09:00:00
          3,1,2026-03-09 09:00:00
          4,2,2026-03-08 09:00:00
      - {input: "source('raw', 'always_periods')", rows: [{person_key: 1, since: "2026-03-02 00:00:00"}]}
      - {input: "ref('stg_late_sends')", rows: []}
      - {input: "ref('stg_list_sends')", rows: [{source_row: 3, list_wave: list-a}]}
      - {input: "ref('stg_list_assignments')", rows: []}
    expect:
      format: csv
      rows: |
        source_row,sent_for,is_own
        1,,true
        2,always,false
        3,list-a,false
        4,,true

  - name: somebody_held_out_stays_in_control_despite_a_stray_send
    model: stg_combined_exposures
    given:
      - {input: "source('raw', 'settings')", rows: [{control: held}]}
      - input: ref('stg_marked_exposures')
        rows:
          - {person_key: 1, arm: stray, is_own: true}
          - {person_key: 1, arm: listed, is_own: false}
          - {person_key: 2, arm: mail, is_own: true}
      - {input: "ref('stg_held_out')", rows: [{person_key: 1}]}
      - {input: "ref('stg_holdout_twins')", rows: [{person_key: 1}, {person_key: 3}]}
      - {input: "source('raw', 'always_periods')", rows: [{person_key: 3}]}
      - {input: "ref('stg_holdout_waves')", rows: []}
    expect:
      rows: [{person_key: 1, arm: held}, {person_key: 1, arm: listed}, {person_key: 2, arm: mail}]

  - name: repeats_and_the_sends_of_a_list_are_no_draws
    model: stg_exposures
    given:
      - {input: "source('raw', 'settings')", rows: [{wave_every: week, control_is_message: false}]}
      - {input: "ref('stg_arms')", rows: [{arm: MAIL, spelling: mail, is_control: false}]}
      - {input: "ref('stg_first_exposures')", rows: [{person_key: 1, first_at: "2026-03-03 00:00:00"}]}
      - {input: "ref('stg_strata')", rows: [{member_key: 1, member_row: 1, own_stratum: 4}]}
      - input: ref('stg_combined_exposures')
        format: csv
        rows: |
          source_row,person_key,wave,arm,exposed_at,is_own,sent_for,list_number,stratum
          1,1,,MAIL,2026-03-03 00:00:00,true,,,
          2,1,,MAIL,2026-03-10 00:00:00,true,,,
          3,1,sent,MAIL,2026-03-17 00:00:00,false,list-a,,
          ,1,list-a,MAIL,2026-03-17 00:00:00,false,,1,9
          4,1,blank,,2026-03-24 00:00:00,true,,,
    expect:
      format: csv
      rows: |
        wave,arm,is_repeat,is_draw,stratum
        2026-03-02,mail,false,true,4
        2026-03-09,mail,true,false,
        sent,mail,false,false,
        list-a,mail,false,true,9

  - name: an_answer_with_only_a_date_spans_its_local_day
    model: stg_answers
    overrides: {vars: {time_zone: Europe/Berlin}}
    given:
      - input: source('raw', 'answers')
        rows: [{person_key: 1, asked_at: "2026-03-28 23:00:00"}, {person_key: 2, asked_at: "2026-03-29 12:00:00"}]
      - {input: "ref('stg_exposures')", rows: [{person_key: 2, exposed_at: "2026-03-28 23:00:00"}]}
    expect:
      rows: [{person_key: 1, not_before: "2026-03-28 22:59:59.999999", over_at: "2026-03-29 22:00:00"}]
