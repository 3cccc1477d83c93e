-- One row per set of features to build.
{{ config(materialized='view') }}
select snapshot_id, person_id, features_at
from {{ ref('int_snapshots') }}
inner join {{ source('raw', 'people') }} using (person_key)
