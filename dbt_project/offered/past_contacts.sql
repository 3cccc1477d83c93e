-- One row per snapshot and send before it.
{{ config(materialized='view') }}
select snapshot_id, features_at, exposed_at as sent_at, arm
from {{ ref('int_snapshots') }}
inner join {{ ref('stg_exposures') }} using (person_key)
where exposed_at < features_at and is_contact and list_number is null
