-- One row per day of an unnamed experiment on which a list's sends went out too.
with days as (
    select sent_on, count(is_contact) as day_size, count(*) filter (where not is_contact) as controls
    from {{ ref('stg_batched_sends') }}
    where wave_key = ''
    group by sent_on
),

fits as (
    select sent_on, entry_number, list_wave, has_listed_controls, count(*) filter (where is_match) as matched
    from {{ ref('stg_experiment_day_people') }}
    where is_due
    group by sent_on, entry_number, list_wave, has_listed_controls
    -- A control who is still due shows that the experiment drew such people, so their sends may be its treated rows.
    having bool_and(is_contact) and bool_or(is_match)
),

tested as (
    select
        sent_on, entry_number, list_wave, has_listed_controls, matched,
        -- Each bounds the chance that one draw of the whole day made none of these people a control.
        least(power(1 - controls / day_size, matched), power(1 - matched / day_size, controls)) < 0.001 as is_significant
    from fits
    inner join days using (sent_on)
),

known_sends as (
    select entry_number, sent_on, matched from tested where is_significant
    union all
    select entry_number, sent_on, matched
    from {{ ref('stg_batch_fits') }}
    inner join {{ ref('stg_batch_lists') }} using (wave_key, sent_on, list_wave)
),

sizes as (
    select entry_number, count(*) as size from {{ ref('stg_listed') }} group by entry_number
),

started as (
    select entry_number, min(sent_on) as started_on
    from known_sends
    inner join sizes using (entry_number)
    cross join {{ source('raw', 'settings') }}
    where matched >= min_share_sent * size
    group by entry_number
),

ranked as (
    select
        sent_on, entry_number, list_wave,
        row_number() over (partition by sent_on order by matched desc, entry_number desc) as position
    from tested
    left join started using (entry_number)
    -- A handful of late sends cannot be significant.
    where is_significant or (started_on <= sent_on and not has_listed_controls)
)

select sent_on, entry_number, list_wave
from ranked
where position = 1
