-- One row per sent list and person who was not on it, and yet was sent a message that could change their outcome.
with spans as (
    select
        list_wave,
        entry_number,
        least(listed_at, first_send) as since,
        -- Next week's sends often begin just before the window closes, too late to matter.
        {{ add_days('first_send', 'delay_days + 0.9 * window_days') }} as until
    from {{ ref('stg_list_starts') }}
    inner join {{ source('raw', 'lists') }} using (entry_number, list_wave)
    cross join {{ source('raw', 'settings') }}
),

contacts as (
    select sends.person_key, sends.arm_key, exposed_at, list_wave as sent_for
    from {{ ref('stg_batched_sends') }} as sends
    left join {{ ref('stg_list_sends') }} using (source_row)
    where sends.is_contact
)

select distinct list_wave, person_key
from spans
inner join {{ source('raw', 'ledger') }} using (entry_number)
inner join contacts using (person_key)
where reason in ('holdout', 'not targeted')
    and arm_key <> {{ in_lower_case('arm') }}
    and exposed_at >= since
    and exposed_at < until
    -- Another list's sends follow from its own draw, and are part of the policy that is measured.
    and coalesce(sent_for, list_wave) = list_wave
