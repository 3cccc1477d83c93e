-- One row per exposure and part of the outcome that it has. The window is [window_start, window_end).
with outcome_events as (
    select person_key, event_at, event_value, part_id, measure, weight
    from {{ ref('stg_events') }}
    inner join {{ source('raw', 'event_types') }} using (type_id)
    inner join {{ source('raw', 'outcome_events') }} using (event_type)
),

in_window as (
    select
        exposure_id,
        part_id,
        weight,
        cast(
            case measure when 'sum' then coalesce(sum(event_value), 0) when 'count' then count(*) else 1 end
        as decimal(19, 4)) as value
    from {{ ref('int_exposures') }} as exposures
    inner join outcome_events
        on exposures.person_key = outcome_events.person_key
        and event_at >= window_start
        and event_at < window_end
    group by exposure_id, part_id, measure, weight
)

select exposure_id, part_id, cast(value as double) as value, weight * value as weighted
from in_window

union all

select exposure_id, part_id, value, null
from {{ ref('int_exposures') }}
inner join {{ source('raw', 'logged_parts') }} using (source_row)
