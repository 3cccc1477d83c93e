# A CRM logs only those whom it contacted, and may drop the wave's name. These models find the published lists in its
# log, so that their controls and probabilities can come from the ledger.
models:
  - name: stg_listed
    description: Who was to get which message, for each version of each published list.
  - name: stg_batched_sends
    description: The log in batches. A batch is one local day's rows under one wave name, or under none.
  - name: stg_batch_fits
    description: >
      How many rows of a batch match a list by person and arm, from the list's as-of until 28 days after it expired.
      A wave with controls of its own is the user's experiment and fits no list, unless they are older than the list.
  - name: stg_batch_lists
    description: >
      A batch goes to the list that it names. Otherwise it goes to the list that matches most of its rows, if that is at
      least half of them. Where the user's own experiments log no controls to tell them apart by, it takes 95%.
  - name: stg_experiment_day_people
    description: >
      With no wave name, an experiment and a list that go out on one day share a batch. These are the listed people in
      such a batch, each with their first send that matches the list, or else their control row. They are due if no
      earlier batch of the list reached them, nor a later one where the experiment has listed people as controls.
  - name: stg_experiment_day_lists
    description: >
      The list whose sends share a day with an experiment. Nobody who is due may be only a control. That must be too
      unlikely for a random draw (p < 0.001), unless the list has started and no control at all is on it.
  - name: stg_list_sends
    description: >
      The logged rows of a list's batches, and each due person's first send on a day shared with an experiment.
      One that has only a date moves up to its list's cut-off, so that it cannot become its own feature.
  - name: stg_list_versions
    description: Of a list that was published more than once, the version whose people the sends reach most.
  - name: stg_list_starts
    description: >
      A list starts on the day on which its sends reach 5% of it, so that proofs do not open the outcome window.
      One that never gets there counts as not sent.
  - name: stg_list_assignments
    description: >
      The ledger's rows for each sent list. All arms share one clock: features are as of the list, and the window opens
      at its first send. A household was sent its message if any member was, before the window closed.
  - name: stg_contacted_controls
    description: >
      The controls of each list who were sent a message from its cut-off until its window was nine tenths over, whether
      with the list or by anything else in the log but another list.
  - name: stg_unsent_lists
    description: The lists that never started, and whether the log has any row since. These are the `unsent_lists` of run.json.
  - name: stg_sent_lists
    description: How closely each list was followed. These are the `sent_lists` of run.json.

unit_tests:
  - name: a_batch_knows_the_last_control_of_its_wave_or_else_of_its_day
    model: stg_batched_sends
    given:
      - {input: "source('raw', 'settings')", rows: [{control: held, control_is_message: false}]}
      - input: ref('stg_logged_exposures')
        format: csv
        rows: |
          source_row,wave,arm,exposed_at
          1,Spring,Held,2026-03-01 09:00:00
          2,Spring,Mail,2026-03-08 09:00:00
          3,,Mail,2026-03-01 09:00:00
          4,,,2026-03-01 09:00:00
    expect:
      format: csv
      rows: |
        source_row,sent_on,is_contact,last_control_at
        1,2026-03-01,false,2026-03-01 09:00:00
        2,2026-03-08,true,2026-03-01 09:00:00
        3,2026-03-01,true,
        4,2026-03-01,,

  - name: a_send_fits_a_list_by_person_arm_and_time
    model: stg_batch_fits
    given:
      - input: source('raw', 'lists')
        rows: [{entry_number: 1, listed_as_of: "2026-03-02 06:00:00", valid_until: "2026-03-03 00:00:00"}]
      - {input: "ref('stg_listed')", rows: [{entry_number: 1, person_key: 1, arm_key: mail}]}
      - input: ref('stg_batched_sends')
        format: csv
        rows: |
          wave_key,person_key,arm_key,exposed_at,last_control_at
          in time,1,mail,2026-03-02 06:00:00,
          date only,1,mail,2026-03-02 00:00:00,
          name reused,1,mail,2026-03-02 09:00:00,2026-03-01 09:00:00
          own experiment,1,mail,2026-03-02 09:00:00,2026-03-02 09:00:00
          early,1,mail,2026-03-02 05:00:00,
          late,1,mail,2026-03-31 00:00:00,
          other arm,1,call,2026-03-02 09:00:00,
          other person,2,mail,2026-03-02 09:00:00,
    expect:
      rows: [{wave_key: in time, matched: 1}, {wave_key: date only, matched: 1}, {wave_key: name reused, matched: 1}]

  - name: a_batch_goes_to_the_list_it_names_or_else_to_the_best_fit
    model: stg_batch_lists
    given:
      - {input: "source('raw', 'settings')", rows: [{logs_controls: true}]}
      - &lists {input: "source('raw', 'lists')", rows: [{list_wave: list-a}, {list_wave: list-b}]}
      - &batches
        input: ref('stg_batched_sends')
        format: csv
        rows: |
          wave_key,sent_on
          list-a,2026-03-02
          half,2026-03-02
          half,2026-03-02
          third,2026-03-02
          third,2026-03-02
          third,2026-03-02
      - &fits
        input: ref('stg_batch_fits')
        format: csv
        rows: |
          wave_key,sent_on,list_wave,entry_number,matched
          list-a,2026-03-02,list-b,2,1
          half,2026-03-02,list-a,1,1
          half,2026-03-02,list-b,2,1
          third,2026-03-02,list-b,2,1
    expect:
      rows: [{wave_key: list-a, list_wave: list-a}, {wave_key: half, list_wave: list-b}]

  - name: with_no_logged_controls_half_is_no_fit
    model: stg_batch_lists
    given: [{input: "source('raw', 'settings')", rows: [{logs_controls: false}]}, *lists, *batches, *fits]
    expect:
      rows: [{wave_key: list-a, list_wave: list-a}]

  - name: a_listed_person_on_an_experiments_day_is_due_until_the_list_reaches_them
    model: stg_experiment_day_people
    given:
      - input: source('raw', 'lists')
        rows: [{entry_number: 1, list_wave: list-a, listed_as_of: "2026-03-02 06:00:00", valid_until: "2026-03-09"}]
      - input: ref('stg_listed')
        rows:
          - {entry_number: 1, person_key: 1, arm_key: mail}
          - {entry_number: 1, person_key: 2, arm_key: mail}
          - {entry_number: 1, person_key: 3, arm_key: mail}
          - {entry_number: 1, person_key: 4, arm_key: call}
      - input: ref('stg_batch_lists')
        rows: [{wave_key: "", sent_on: "2026-03-02", list_wave: list-a}, {wave_key: "", sent_on: "2026-03-05", list_wave: list-a}]
      # The experiment of 3 March has no listed control, and that of 4 March has two.
      - input: ref('stg_batched_sends')
        format: sql
        rows: |
          select
              source_row, person_key, wave_key, arm_key, arm_key <> 'held' as is_contact,
              cast(logged as timestamp) as exposed_at, cast(cast(logged as timestamp) as date) as sent_on,
              cast(control as timestamp) as last_control_at
          from (values
              (1, 1, '', 'mail', '2026-03-02 09:00:00', null),
              (2, 1, '', 'mail', '2026-03-03 10:00:00', '2026-03-03 10:00:00'),
              (3, 2, '', 'mail', '2026-03-03 10:00:00', '2026-03-03 10:00:00'),
              (4, 2, '', 'mail', '2026-03-03 09:00:00', '2026-03-03 10:00:00'),
              (5, 3, '', 'mail', '2026-03-03 09:00:00', '2026-03-03 10:00:00'),
              (6, 4, '', 'mail', '2026-03-03 10:00:00', '2026-03-03 10:00:00'),
              (7, 9, '', 'held', '2026-03-03 10:00:00', '2026-03-03 10:00:00'),
              (8, 2, '', 'held', '2026-03-04 08:00:00', '2026-03-04 08:00:00'),
              (9, 2, '', 'mail', '2026-03-04 09:00:00', '2026-03-04 08:00:00'),
              (10, 3, '', 'mail', '2026-03-04 08:00:00', '2026-03-04 08:00:00'),
              (11, 4, '', 'held', '2026-03-04 08:00:00', '2026-03-04 08:00:00'),
              (12, 3, '', 'mail', '2026-03-05 09:00:00', null),
              (13, 2, 'named', 'mail', '2026-03-06 09:00:00', '2026-03-06 09:00:00'),
              (14, 2, '', 'mail', '2026-03-01 09:00:00', '2026-03-01 09:00:00'),
              (15, 2, '', 'mail', '2026-04-06 09:00:00', '2026-04-06 09:00:00')
          ) as log (source_row, person_key, wave_key, arm_key, logged, control)
    expect:
      format: csv
      rows: |
        source_row,is_match,is_contact,has_listed_controls,is_due
        2,true,true,false,false
        4,true,true,false,true
        5,true,true,false,true
        6,false,true,false,true
        9,true,true,true,true
        10,true,true,true,false
        11,false,false,true,true

  - name: a_list_shares_an_experiments_day_unless_the_experiment_may_have_drawn_its_people
    model: stg_experiment_day_lists
    given:
      - {input: "source('raw', 'settings')", rows: [{min_share_sent: 0.05}]}
      - {input: "ref('stg_listed')", format: sql, rows: "select entry_number from range(1, 4) as l (entry_number), range(1600)"}
      # List 1 went out on day 1, and list 2 had only a proof.
      - input: ref('stg_batch_lists')
        rows: [{wave_key: a, sent_on: "2026-03-01", list_wave: list-1}, {wave_key: b, sent_on: "2026-03-01", list_wave: list-2}]
      - input: ref('stg_batch_fits')
        rows:
          - {wave_key: a, sent_on: "2026-03-01", list_wave: list-1, entry_number: 1, matched: 1402}
          - {wave_key: b, sent_on: "2026-03-01", list_wave: list-2, entry_number: 2, matched: 1}
      # Each day has 86 controls and 199 sends.
      - input: ref('stg_batched_sends')
        format: sql
        rows: |
          select '' as wave_key, make_date(2026, 3, day) as sent_on, n >= 86 as is_contact
          from range(2, 10) as days (day), range(285) as people (n)
      - input: ref('stg_experiment_day_people')
        format: sql
        rows: |
          select
              make_date(2026, 3, day) as sent_on, entry_number, 'list-' || entry_number as list_wave,
              is_contact, is_contact as is_match, is_due, has_listed_controls
          from (values
              (2, 1, 113, true, true, false), -- late sends beside a test on the holdout
              (2, 2, 40, true, true, false),  -- some of whom are on another list too
              (3, 1, 2, true, true, false),   -- a trickle of a list that has started
              (4, 2, 2, true, true, false),   -- a chance overlap with an unsent list
              (5, 2, 113, true, true, true),  -- an unsent list's people in both arms
              (5, 2, 50, false, true, true),
              (6, 1, 2, true, true, true),    -- a test on a sent list's people, two of whom it had missed
              (6, 1, 80, false, false, true),
              (7, 1, 113, true, true, true),  -- the same, beside late sends
              (7, 1, 80, false, false, true),
              (8, 3, 113, true, true, false), -- a list that starts on an experiment's day
              (9, 3, 2, true, true, false)    -- and its trickle
          ) as groups (day, entry_number, people, is_contact, is_due, has_listed_controls)
          inner join range(113) as numbers (n) on n < people
    expect:
      format: csv
      rows: |
        sent_on,list_wave
        2026-03-02,list-1
        2026-03-03,list-1
        2026-03-07,list-1
        2026-03-08,list-3
        2026-03-09,list-3

  - name: on_an_experiments_day_a_list_takes_only_a_due_persons_first_send
    model: stg_list_sends
    given:
      - {input: "source('raw', 'lists')", rows: [{list_wave: list-a}]}
      - {input: "ref('stg_batch_lists')", rows: []}
      - input: ref('stg_batched_sends')
        rows: [{source_row: 1}, {source_row: 2}, {source_row: 3}, {source_row: 4}, {source_row: 5}, {source_row: 6}]
      - input: ref('stg_experiment_day_lists')
        rows:
          - {sent_on: "2026-03-03", entry_number: 1, list_wave: list-a}
          - {sent_on: "2026-03-04", entry_number: 1, list_wave: list-a}
      - input: ref('stg_experiment_day_people')
        format: csv
        rows: |
          source_row,person_key,sent_on,entry_number,list_wave,is_match,is_due
          1,1,2026-03-02,1,list-a,true,true
          2,1,2026-03-03,1,list-a,true,true
          3,1,2026-03-04,1,list-a,true,true
          4,2,2026-03-03,1,list-a,true,false
          5,3,2026-03-03,1,list-a,false,true
    expect:
      rows: [{source_row: 2, list_wave: list-a}]

  - name: a_send_never_comes_before_its_list
    model: stg_list_sends
    given:
      - {input: "ref('stg_experiment_day_people')", rows: []}
      - {input: "ref('stg_experiment_day_lists')", rows: []}
      - {input: "source('raw', 'lists')", rows: [{list_wave: list-a, listed_at: "2026-03-02 06:00:00"}]}
      - {input: "ref('stg_batch_lists')", rows: [{wave_key: w, sent_on: "2026-03-02", list_wave: list-a}]}
      - {input: "ref('stg_batched_sends')", rows: [{wave_key: w, sent_on: "2026-03-02", exposed_at: "2026-03-02"}]}
    expect:
      rows: [{logged_at: "2026-03-02 00:00:00", sent_at: "2026-03-02 06:00:00"}]

  - name: of_versions_with_as_many_sends_the_smaller_went_out
    model: stg_list_versions
    given:
      - input: source('raw', 'lists')
        rows: [{entry_number: 1, list_wave: list-a}, {entry_number: 2, list_wave: list-a}]
      - {input: "ref('stg_list_sends')", rows: [{list_wave: list-a, person_key: 1, arm_key: mail}]}
      - input: ref('stg_listed')
        rows:
          - {entry_number: 1, person_key: 1, arm_key: mail}
          - {entry_number: 2, person_key: 1, arm_key: mail}
          - {entry_number: 2, person_key: 2, arm_key: mail}
    expect:
      rows: [{entry_number: 1, size: 1}]

  - name: a_proof_does_not_start_a_list
    model: stg_list_starts
    given:
      - {input: "source('raw', 'settings')", rows: [{min_share_sent: 0.05}]}
      - input: ref('stg_list_versions')
        rows: [{list_wave: list-a, entry_number: 1, size: 30}, {list_wave: list-b, entry_number: 2, size: 30}]
      - input: ref('stg_listed')
        rows:
          - {entry_number: 1, person_key: 1, arm_key: mail}
          - {entry_number: 1, person_key: 2, arm_key: mail}
          - {entry_number: 2, person_key: 1, arm_key: mail}
      - input: ref('stg_list_sends')
        format: csv
        rows: |
          list_wave,person_key,arm_key,is_contact,sent_on,logged_at
          list-a,1,mail,true,2026-03-02,2026-03-02 09:00:00
          list-a,2,mail,true,2026-03-03,2026-03-03 09:00:00
          list-b,1,mail,true,2026-03-09,2026-03-09 09:00:00
    expect:
      rows: [{list_number: 1, list_wave: list-a, first_send: "2026-03-03 09:00:00"}]

  - name: a_household_was_sent_its_message_if_a_member_was_in_time
    model: stg_list_assignments
    given:
      - {input: "source('raw', 'settings')", rows: [{delay_days: 0.5, window_days: 6.5}]}
      - {input: "source('raw', 'lists')", rows: [{entry_number: 1, list_wave: list-a, listed_at: "2026-03-01"}]}
      - input: ref('stg_list_starts')
        rows: [{list_number: 1, entry_number: 1, list_wave: list-a, first_send: "2026-03-02"}]
      - input: source('raw', 'ledger')
        format: csv
        rows: |
          entry_number,person_key,listed_as,arm
          1,1,a,Mail
          1,2,a,Mail
          1,3,c,Mail
          1,4,d,held
          2,5,e,Mail
      - input: ref('stg_list_sends')
        format: csv
        rows: |
          list_wave,person_key,arm_key,logged_at
          list-a,1,mail,2026-03-08 23:59:59
          list-a,3,mail,2026-03-09 00:00:00
    expect:
      format: csv
      rows: |
        person_key,exposed_at,listed_at,was_sent
        1,2026-03-02,2026-03-01,true
        2,2026-03-02,2026-03-01,true
        3,2026-03-02,2026-03-01,false
        4,2026-03-02,2026-03-01,false

  - name: sends_beyond_the_list_are_counted
    model: stg_sent_lists
    given:
      - {input: "source('raw', 'lists')", rows: [{entry_number: 1, list_wave: list-a}]}
      - {input: "ref('stg_list_starts')", rows: [{entry_number: 1, list_wave: list-a, first_send: "2026-03-02"}]}
      - {input: "ref('stg_contacted_controls')", rows: [{list_wave: list-a, person_key: 3}]}
      - input: ref('stg_list_assignments')
        format: csv
        rows: |
          list_wave,person_key,is_listed,got_message,reason
          list-a,1,true,true,targeted
          list-a,2,true,false,targeted
          list-a,3,false,false,holdout
          list-a,4,false,false,not targeted
          list-a,5,true,true,targeted
      - input: ref('stg_list_sends')
        format: csv
        rows: |
          list_wave,person_key,is_contact,logged_at,sent_on
          list-a,1,true,2026-03-02,2026-03-02
          list-a,1,true,2026-03-03,2026-03-03
          list-a,3,true,2026-03-02,2026-03-02
          list-a,5,true,2026-03-03,2026-03-03
    expect:
      rows: [{listed: 3, sent: 2, late: 1, late_or_repeated: 2, held_out: 1, held_out_contacted: 1, others_contacted: 0}]

  - name: a_control_is_contacted_by_any_send_in_time_but_another_lists
    model: stg_contacted_controls
    given:
      - {input: "source('raw', 'settings')", rows: [{delay_days: 0, window_days: 7}]}
      - {input: "source('raw', 'lists')", rows: [{entry_number: 1, list_wave: list-a, listed_at: "2026-03-02"}]}
      - {input: "ref('stg_list_starts')", rows: [{entry_number: 1, list_wave: list-a, first_send: "2026-03-02 09:00:00"}]}
      - {input: "ref('stg_list_sends')", rows: [{source_row: 2, list_wave: list-a}, {source_row: 5, list_wave: list-b}]}
      - input: source('raw', 'ledger')
        format: csv
        rows: |
          entry_number,person_key,arm,reason
          1,1,held,holdout
          1,2,held,not targeted
          1,3,held,holdout
          1,4,mail,model
      - input: ref('stg_batched_sends')
        format: csv
        rows: |
          source_row,person_key,exposed_at,arm_key,is_contact
          1,1,2026-03-04 09:00:00,mail,true
          2,2,2026-03-02 09:00:00,mail,true
          3,3,2026-03-04 09:00:00,held,false
          4,3,2026-03-01 09:00:00,mail,true
          5,3,2026-03-05 09:00:00,mail,true
          6,3,2026-03-09 08:00:00,mail,true
          7,4,2026-03-04 09:00:00,call,true
    expect:
      rows: [{list_wave: list-a, person_key: 1}, {list_wave: list-a, person_key: 2}]

  - name: a_list_that_never_started_knows_whether_the_log_went_on
    model: stg_unsent_lists
    given:
      - {input: "source('raw', 'exposures')", rows: [{exposed_at: "2026-03-10 09:00:00"}]}
      - {input: "ref('stg_list_starts')", rows: [{list_wave: list-a}]}
      - {input: "ref('stg_list_sends')", rows: [{list_wave: list-b}]}
      - {input: "ref('stg_listed')", rows: [{entry_number: 2}, {entry_number: 3}, {entry_number: 4}, {entry_number: 4}]}
      - input: source('raw', 'lists')
        format: csv
        rows: |
          entry_number,list_wave,listed_as_of
          1,list-a,2026-03-02
          2,list-b,2026-03-09
          3,list-c,2026-03-16
          4,list-c,2026-03-16
    expect:
      rows:
        - {wave: list-b, listed: 1, sends: 1, log_is_silent: false}
        - {wave: list-c, listed: 2, sends: 0, log_is_silent: true}
