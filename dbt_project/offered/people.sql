-- One row per snapshot, with the undated feature columns under their own names.
{{ config(materialized='view') }}
select snapshot_id, described.{{ all_but('liftline_record_id') }}
from {{ ref('int_snapshots') }}
left join {{ source('raw', 'people').schema }}.described as described on record_id = liftline_record_id
