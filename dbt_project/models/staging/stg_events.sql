-- One row per event before the cut-off.
select
    person_id,
    event_at,
    event_type,
    -- Sums of doubles depend on row order; sums of decimals do not.
    cast(event_value as decimal(18, 4)) as event_value
from {{ source('raw', 'events') }}
cross join {{ source('raw', 'settings') }}
where event_at < cutoff
