-- One row per snapshot, with the undated feature columns under their own names.
{{ config(materialized='view') }}
select snapshot_id, described.*
from {{ ref('int_snapshots') }}
left join raw.described as described on record_id = liftline_record_id
