-- One row per batch of the user's own waves whose arms were logged at different times, with the start that they share.
-- A batch is a wave that went out as one send, or else one day of a wave.
with own as {{ inlined() }} (
    select wave_number, arm, is_contact, exposed_at
    from {{ ref('int_assignments') }}
    where list_number is null and exposed_at is not null
),

days as (
    select wave_number, min(exposed_at) as first_of_day, count(*) as sends
    from own
    where is_contact
    group by wave_number, {{ local_date('exposed_at') }}
),

running as (
    select
        wave_number,
        first_of_day,
        sum(sends) over (partition by wave_number order by first_of_day)
            / sum(sends) over (partition by wave_number) as share_so_far
    from days
),

-- As with a list, proofs do not start a wave.
starts as (
    select wave_number, min(first_of_day) as starts_at
    from running
    cross join {{ source('raw', 'settings') }}
    where share_so_far >= min_share_sent
    group by wave_number
),

single_sends as (
    select wave_number, starts_at
    from own
    inner join starts using (wave_number)
    cross join {{ source('raw', 'settings') }}
    where is_contact
    group by wave_number, starts_at
    having avg(cast(exposed_at < {{ add_days('starts_at', 1) }} as integer)) >= 0.6
        and avg(cast(exposed_at < {{ add_days('starts_at', 'late_days + 1') }} as integer)) >= 0.95
),

timed as {{ inlined() }} (
    select
        wave_number,
        arm,
        exposed_at,
        {{ local_date('coalesce(starts_at, exposed_at)') }} as batch,
        coalesce(starts_at, case when is_contact then exposed_at end) as sent_at,
        {{ days_between("timestamp '2020-01-01 00:00:00'", 'exposed_at') }} as days
    from own
    left join single_sends using (wave_number)
),

batches as (
    select
        wave_number,
        batch,
        min(exposed_at) as first_logged,
        max(exposed_at) as last_logged,
        min(sent_at) as starts_at,
        count(*) as size,
        avg(days) as mean,
        var_pop(days) as variance
    from timed
    group by wave_number, batch
    having min(exposed_at) < max(exposed_at)
),

arms as (
    select wave_number, batch, count(*) as arm_size, avg(days) as arm_mean
    from timed
    group by wave_number, batch, arm
)

-- An arm's mean time is over 4 standard errors from the batch's.
select distinct wave_number, first_logged, last_logged, starts_at
from batches
inner join arms using (wave_number, batch)
where arm_size < size and arm_size * power(arm_mean - mean, 2) > 16 * variance * (1 - arm_size / size)
{%- if uses('late_sends') %}

union

-- A holdout that borrowed its times is late as often as the sends, but not for the same kind of people.
select wave_number, first_logged, last_logged, starts_at
from batches
semi join single_sends using (wave_number)
inner join {{ ref('int_waves') }} using (wave_number)
where wave in (select main_wave from {{ ref('stg_late_sends') }} where is_new and lacks_an_arm)
{%- endif %}
