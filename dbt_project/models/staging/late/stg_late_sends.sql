-- One row per logged row that belongs to the wave of an earlier day.
with main_rows as (
    select own.logged_wave, main_day, person_key, arm_key
    from {{ ref('stg_own_rows') }} as own
    inner join (select distinct logged_wave, main_day from {{ ref('stg_trailing_days') }}) as main_days
        on own.logged_wave = main_days.logged_wave and sent_on = main_day
),

main_arms as (
    select
        logged_wave,
        main_day,
        arm_key,
        count(*) / sum(count(*)) over (partition by logged_wave, main_day) as arm_share
    from main_rows
    group by logged_wave, main_day, arm_key
),

main_people as (
    select logged_wave, main_day, person_key, min(arm_key) as main_arm
    from main_rows
    group by logged_wave, main_day, person_key
),

trailing_rows as (
    select
        source_row, person_key, logged_wave, sent_on, main_day, main_at, main_size, arm_key,
        main_arm is null as is_new,
        coalesce(main_arm <> arm_key, false) as changed_arm
    from {{ ref('stg_own_rows') }}
    inner join {{ ref('stg_trailing_days') }} using (logged_wave, sent_on)
    left join main_people using (logged_wave, main_day, person_key)
),

days as (
    select logged_wave, sent_on, main_day, count(distinct case when is_new then person_key end) as newcomers
    from trailing_rows
    left join main_arms using (logged_wave, main_day, arm_key)
    group by logged_wave, sent_on, main_day, main_size
    -- Another arm, or many people drawn afresh, is another experiment.
    having count(arm_share) = count(*) and count(*) filter (where changed_arm) <= 0.01 * main_size
),

newcomers_by_arm as (
    select logged_wave, sent_on, arm_key, count(distinct person_key) as people
    from trailing_rows
    where is_new
    group by logged_wave, sent_on, arm_key
),

verdicts as (
    select
        logged_wave,
        sent_on,
        -- An arm that is all but absent was logged on time. So was a holdout that is not in the log.
        bool_or(coalesce(people, 0) <= 0.02 * newcomers * arm_share or arm_share = 1) as lacks_an_arm,
        bool_and(power(coalesce(people, 0) - newcomers * arm_share, 2) <= 16 * newcomers * arm_share * (1 - arm_share))
            as has_same_split
    from days
    inner join main_arms using (logged_wave, main_day)
    left join newcomers_by_arm using (logged_wave, sent_on, arm_key)
    group by logged_wave, sent_on
)

select
    source_row,
    coalesce(nullif(logged_wave, ''), cast({{ period_of('main_at') }} as string)) as main_wave,
    is_new,
    lacks_an_arm
from trailing_rows
inner join verdicts using (logged_wave, sent_on)
cross join {{ source('raw', 'settings') }}
where lacks_an_arm or has_same_split
