-- One row per wave and day on which the arms were logged at clearly different times, as when controls are logged at
-- once and sends leave a queue. Features as of each row's own time would then tell the arms apart.
with timed as (
    select
        wave_number,
        arm,
        exposed_at,
        {{ local_date('exposed_at') }} as sent_on,
        {{ microseconds_between("timestamp '2020-01-01 00:00:00'", 'exposed_at') }} / 1e6 as seconds
    from {{ ref('int_assignments') }}
    where list_number is null and exposed_at is not null
),

days as (
    select
        wave_number,
        sent_on,
        min(exposed_at) as began_at,
        max(exposed_at) as ended_at,
        count(*) as day_rows,
        avg(seconds) as day_mean,
        var_pop(seconds) as day_variance
    from timed
    group by wave_number, sent_on
    having min(exposed_at) < max(exposed_at)
),

arms as (
    select wave_number, sent_on, count(*) as arm_rows, avg(seconds) as arm_mean
    from timed
    group by wave_number, sent_on, arm
)

select distinct wave_number as queued_wave, began_at, ended_at
from arms
inner join days using (wave_number, sent_on)
-- Over three standard errors from the day's mean time.
where arm_rows < day_rows and power(arm_mean - day_mean, 2) > 9 * day_variance * (1 / arm_rows - 1 / day_rows)
