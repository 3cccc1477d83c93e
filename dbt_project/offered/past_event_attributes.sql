-- One row per snapshot and attribute of an event before it.
{{ config(materialized='view') }}
select snapshot_id, features_at, event_at, attribute, level
from {{ ref('int_snapshots') }}
inner join {{ source('raw', 'event_attributes') }} using (person_key)
where event_at < features_at
