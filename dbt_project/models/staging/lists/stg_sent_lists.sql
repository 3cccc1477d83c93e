-- One row per list that was sent.
with contacts as (
    select
        list_wave,
        person_key,
        count(distinct logged_at) as times,
        min(sent_on) > min({{ local_date('first_send') }}) as is_late
    from {{ ref('stg_list_sends') }}
    inner join {{ ref('stg_list_starts') }} using (list_wave)
    where is_contact
    group by list_wave, person_key
),

contacted_controls as (
    select list_wave, person_key, true as was_contacted from {{ ref('stg_contacted_controls') }}
),

totals as (
    select
        list_wave,
        count(*) filter (where is_listed) as listed,
        count(*) filter (where is_listed and got_message) as sent,
        count(*) filter (where is_listed and is_late) as late,
        sum(times - 1) filter (where is_listed) as repeated,
        count(*) filter (where reason = 'explore') as explored,
        count(*) filter (where reason = 'holdout') as held_out,
        count(was_contacted) filter (where reason = 'holdout') as held_out_contacted,
        count(*) filter (where reason = 'not targeted') as others,
        count(was_contacted) filter (where reason = 'not targeted') as others_contacted
    from {{ ref('stg_list_assignments') }}
    left join contacts using (list_wave, person_key)
    left join contacted_controls using (list_wave, person_key)
    group by list_wave
)

select
    list_number,
    list_wave as wave,
    entry,
    first_send,
    listed,
    sent,
    late,
    cast(late + repeated as bigint) as late_or_repeated,
    explored,
    held_out,
    held_out_contacted,
    others,
    others_contacted
from totals
inner join {{ ref('stg_list_starts') }} using (list_wave)
inner join {{ source('raw', 'lists') }} using (entry_number, list_wave)
