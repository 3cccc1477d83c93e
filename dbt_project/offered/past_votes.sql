-- One row per snapshot and vote cast before it.
{{ config(materialized='view') }}
select snapshot_id, features_at, election_at, election_type
from {{ ref('int_snapshots') }}
inner join {{ ref('stg_votes') }} using (person_key)
where voted and {{ add_days('election_at', 1) }} <= features_at
