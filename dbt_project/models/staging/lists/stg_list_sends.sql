-- One row per logged row that belongs to a list.
with cutoffs as (
    select list_wave, max(listed_at) as listed_at
    from {{ source('raw', 'lists') }}
    group by list_wave
),

on_experiment_days as (
    select
        source_row,
        list_wave as day_list,
        row_number() over (partition by list_wave, person_key order by sent_on) as position
    from {{ ref('stg_experiment_day_people') }}
    inner join {{ ref('stg_experiment_day_lists') }} using (sent_on, entry_number, list_wave)
    where is_match and is_due
),

sends as (
    select source_row, person_key, coalesce(list_wave, day_list) as list_wave, arm_key, is_contact, sent_on, exposed_at
    from {{ ref('stg_batched_sends') }}
    left join {{ ref('stg_batch_lists') }} using (wave_key, sent_on)
    left join (select source_row, day_list from on_experiment_days where position = 1) as first_sends using (source_row)
)

select
    source_row,
    person_key,
    list_wave,
    arm_key,
    is_contact,
    sent_on,
    exposed_at as logged_at,
    greatest(exposed_at, listed_at) as sent_at
from sends
inner join cutoffs using (list_wave)
