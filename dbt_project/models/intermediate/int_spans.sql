-- One row per person with a closed exposure, and the span of time that their features look at.
with cached as (
    select person_key, max(features_at) as cached_until
    from {{ source('raw', 'cached_snapshots') }}
    group by person_key
),

spans as (
    select person_key, {{ add_days('min(features_at)', -365) }} as since, max(features_at) as until
    from {{ ref('int_exposures') }}
    where not is_open and features_at is not null
    group by person_key
)

select spans.*, cached_until
from spans
left join cached using (person_key)
