-- One row per snapshot whose behaviour an earlier run built, from a history that has not changed since.
with cached as (
    select person_key, features_at, min(cached_row) as cached_row
    from {{ source('raw', 'cached_snapshots') }}
    left join {{ ref('int_checksums') }} as now using (person_key)
    where cached_checksum = coalesce(cached_part, 0)
    group by person_key, features_at
)

select snapshot_id, person_key, cached_row
from {{ ref('int_snapshots') }}
inner join cached using (person_key, features_at)
where not is_audience
{{ stored_in_order('person_key') }}
