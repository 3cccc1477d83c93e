-- One row per event of a known person before the cut-off.
select
    person_key,
    event_at,
    type_id,
    -- Sums of doubles depend on row order; sums of decimals do not.
    cast(event_value as decimal(18, 4)) as event_value
from {{ source('raw', 'events') }}
