-- One row per batch and version of a list that some of its sends could have come from.
with lists as (
    {{ list_periods() }}
)

select wave_key, sent_on, list_wave, entry_number, count(*) as matched
from {{ ref('stg_batched_sends') }}
inner join {{ ref('stg_listed') }} using (person_key, arm_key)
inner join lists using (entry_number)
where {{ in_list_period('exposed_at') }} and coalesce(last_control_at < day_start, true)
group by wave_key, sent_on, list_wave, entry_number
