sources:
  - name: raw
    description: What the ingest step wrote. Ids are text and times are UTC.
    tables:
      - name: settings
        description: One row of the campaign's settings and the run's cut-off.
      - name: exposures
        description: One row per logged exposure before as-of, per person whom a sent list drew, or per row of a table.
      - name: records
        description: One row per described person, with a column attribute_N for each number or date.
      - name: categories
        description: One row per record and categorical attribute that is not blank.
      - name: attributes
        description: One row per undated column that is a feature.
      - name: events
      - name: event_attributes
        description: One row per event and attribute that is not blank.
      - name: sequence_types
        description: One row per event type that the sequence encoder reads, with its code.
      - name: outcome_events
        description: One row per event type of the outcome, with its measure and weight.
      - name: logged_parts
        description: One row per logged exposure and outcome column, where there are several.
      - name: votes
      - name: answers
        description: One row per answer to the outcome's question, as its place on the scale.
