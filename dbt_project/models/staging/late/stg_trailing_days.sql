-- One row per small day that follows a main day of the same wave name, or of none.
with days as (
    select logged_wave, sent_on, min(exposed_at) as first_at, count(*) as size
    from {{ ref('stg_own_rows') }}
    group by logged_wave, sent_on
),

pairs as (
    select
        main.logged_wave,
        main.sent_on as main_day,
        main.first_at as main_at,
        main.size as main_size,
        other.sent_on,
        other.size,
        {{ dates_between('main.sent_on', 'other.sent_on') }} as days_later,
        3 * other.size <= main.size as is_small,
        late_days
    from days as main
    inner join days as other on main.logged_wave = other.logged_wave
    cross join {{ source('raw', 'settings') }}
    where {{ dates_between('main.sent_on', 'other.sent_on') }} between -1 and late_days + 1
),

main_days as (
    select
        logged_wave,
        main_day,
        -- The trailing days end where the next large day comes.
        min(case when days_later > 0 and not is_small then days_later end) as next_large_day
    from pairs
    group by logged_wave, main_day, late_days
    -- A daily experiment has a large day just before, or goes on every day with more than a trickle.
    having count(*) filter (where days_later = -1 and not is_small) = 0
        and not (
            count(*) filter (where days_later > 0 and is_small) > late_days
            and sum(size) filter (where days_later > late_days) > 0.05 * sum(size) filter (where days_later > 0)
        )
),

candidates as (
    select logged_wave, main_day, main_at, main_size, sent_on, sum(size) over (partition by logged_wave, main_day) as rows_after
    from pairs
    inner join main_days using (logged_wave, main_day)
    where days_later between 1 and late_days and days_later < coalesce(next_large_day, late_days + 1)
),

ranked as (
    select *, row_number() over (partition by logged_wave, sent_on order by main_size desc, main_day) as position
    from candidates
    where 2 * rows_after <= main_size
)

select logged_wave, sent_on, main_day, main_at, main_size
from ranked
where position = 1
