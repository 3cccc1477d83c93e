sources:
  - name: raw
    schema: "{{ env_var('LIFTLINE_RAW_SCHEMA', 'raw') }}"
    description: What the ingest step wrote. Times are UTC.
    tables:
      - name: people
        description: One row per id, with the key that stands for it in this run.
      - name: settings
        description: One row of the campaign's settings and the run's cut-off.
      - name: exposures
        description: One row per row of the log of sends, or of the table. Somebody logged only after as-of has no id.
      - name: held_out
        description: One row per row of sources.holdout.
      - name: always_periods
        description: One row per person of sources.always and period between two lists. A blank end is open.
      - name: people_strata
        description: One row per person, with a column stratum_N for each of experiment.strata.
      - name: lists
        description: One row per version of a list that was published before as-of.
      - name: ledger
        description: One row per version of a list and person who was eligible for it. Those on the list have a rank.
      - name: records
        description: One row per described person and per earlier version of one, with a column attribute_N for each number or date.
      - name: record_spans
        description: One row per period in which a record described a person. It has none before their first row in a dated history.
      - name: categories
        description: One row per record and categorical attribute that is not blank.
      - name: attributes
        description: One row per undated column that is a feature.
      - name: events
        description: One row per event of a known person before the cut-off.
      - name: earlier_events
        description: One row per person and event type, with the number and value of the events that are too old for `events`.
      - name: event_attributes
        description: One row per event and attribute that is not blank.
      - name: event_types
        description: One row per event type, with its id in this run and its code for the sequence encoder.
      - name: outcome_events
        description: One row per event type of the outcome, with its measure and weight.
      - name: orders
        description: Where costs depend on them, one row per order or refund, with its time or else its row of the log.
      - name: logged_parts
        description: One row per logged exposure and outcome column, where there are several.
      - name: votes
        description: One row per person and election in the voter file. People outside the campaign have negative keys.
      - name: answers
        description: One row per answer to the outcome's question, as its place on the scale.
