-- One row per logged exposure, each in a wave.
select
    person_id,
    record_id,
    coalesce(
        wave,
        cast(cast(
            case wave_every
                when 'week' then date_trunc('week', local_date)
                when 'month' then date_trunc('month', local_date)
                else local_date
            end
        as date) as string),
        'all'
    ) as wave,
    exposed_at,
    arm,
    arm = control as is_control,
    probability as logged_probability,
    outcome as logged_outcome
from {{ source('raw', 'exposures') }}
cross join {{ source('raw', 'settings') }}
