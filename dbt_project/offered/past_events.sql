-- One row per snapshot and event before it.
{{ config(materialized='view') }}
select snapshot_id, features_at, event_at, event_type, event_value
from {{ ref('int_snapshots') }}
inner join {{ ref('stg_events') }} using (person_key)
inner join {{ source('raw', 'event_types') }} using (type_id)
where event_at < features_at
