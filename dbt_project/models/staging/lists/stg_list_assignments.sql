-- One row per sent list and person who was eligible for it.
with sent_in_time as (
    select distinct entry_number as sent_entry, person_key as sent_to, arm_key
    from {{ ref('stg_list_sends') }}
    inner join {{ ref('stg_list_starts') }} using (list_wave)
    cross join {{ source('raw', 'settings') }}
    where logged_at < {{ window_end_after('first_send') }}
)

select
    list_number,
    list_wave,
    person_key,
    person_id,
    record_id,
    greatest(first_send, listed_at) as exposed_at,
    listed_at,
    arm,
    probability,
    stratum,
    uplift as predicted_uplift,
    reason,
    rank is not null as is_listed,
    sent_to is not null as got_message,
    bool_or(sent_to is not null) over (partition by list_number, listed_as) as was_sent
from {{ source('raw', 'ledger') }}
inner join {{ ref('stg_list_starts') }} using (entry_number)
inner join {{ source('raw', 'lists') }} using (entry_number, list_wave)
left join sent_in_time on entry_number = sent_entry and person_key = sent_to and {{ in_lower_case('arm') }} = arm_key
