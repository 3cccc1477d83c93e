-- One row per person with a closed exposure: a checksum of what their behaviour features are made from,
-- and of the part that an earlier run's were made from.
with activities as (
    select type_id, {{ checksum_part('code') }} as kind from {{ ref('int_activities') }}
),

parts as (
    select person_key, event_at, until, cached_until, {{ checksum_part('kind, event_at, event_value') }} as part
    from {{ ref('int_history') }}
    inner join activities using (type_id)
    inner join {{ ref('int_spans') }} using (person_key)
    where {{ keeps_a_cache() }}
)

select
    person_key,
    cast(sum(case when event_at < until then part else 0 end) as bigint) as checksum,
    cast(sum(case when event_at < cached_until then part else 0 end) as bigint) as cached_part
from parts
group by person_key
