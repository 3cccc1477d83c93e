-- One row per logged exposure, and per person whom a sent list drew, each in a wave.
-- A list's sends (sent_for) are contacts but no draw. Its ledger rows (list_number) are the reverse.
select
    person_key,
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
    arm <> control or control_is_message as is_contact,
    probability as logged_probability,
    outcome as logged_outcome,
    source_row,
    sent_for,
    list_number,
    listed_at,
    stratum,
    was_sent,
    predicted_uplift
from {{ source('raw', 'exposures') }}
cross join {{ source('raw', 'settings') }}
