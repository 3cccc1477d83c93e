-- One row per exposure. The window is [exposure, exposure + window_days x 24 h).
with outcome_events as (
    select person_id, event_at, event_value
    from {{ ref('stg_events') }}
    where event_type in (select event_type from {{ source('raw', 'outcome_events') }})
),

in_window as (
    select
        exposure_id,
        count(*) as events,
        sum(event_value) as total
    from {{ ref('int_exposures') }} as exposures
    inner join outcome_events
        on exposures.person_id = outcome_events.person_id
        and event_at >= exposed_at
        and event_at < window_end
    group by exposure_id
)

select
    exposure_id,
    cast(
        case
            -- An open window is unknown, even if it already holds an outcome.
            when is_open then null
            when measure = 'column' then logged_outcome
            when measure = 'sum' then coalesce(total, 0)
            when measure = 'count' then coalesce(events, 0)
            else sign(coalesce(events, 0))
        end
    as double) as outcome
from {{ ref('int_exposures') }}
left join in_window using (exposure_id)
cross join {{ source('raw', 'settings') }}
