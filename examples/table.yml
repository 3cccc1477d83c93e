# One table, with a row per person, their arm and their outcome. Its other columns are features.
name: newsletter
sources:
  table: {path: last_month.csv, id: customer_id, arm: segment}
  audience: {path: next_month.csv, id: customer_id}  # Leave out to score the table's own people.
experiment:
  control: No E-Mail
outcome:
  column: visit
features:
  exclude: [spend]  # Recorded after the send.
