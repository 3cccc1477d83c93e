-- One row per wave. In a standing wave, returning people stayed in or out of control as before.
with returning_people as (
    select
        wave,
        cast(is_control as integer) as is_control,
        cast(lag(is_control) over (partition by person_id order by wave_number) as integer) as was_control
    from {{ ref('int_assignments') }}
),

agreement as (
    select
        wave,
        count(was_control) as people,
        avg(1 - abs(is_control - was_control)) as observed,
        avg(case when was_control is not null then is_control end) as control_now,
        avg(was_control) as control_before
    from returning_people
    group by wave
),

beyond_chance as (
    select
        wave,
        people,
        -- Cohen's kappa: 0 under a fresh draw, 1 if nobody moved.
        1 - (1 - observed)
        / nullif(control_now + control_before - 2 * control_now * control_before, 0) as kappa
    from agreement
)

select
    wave,
    coalesce(kappa >= 0.9 and people >= 20, false) as is_standing
from beyond_chance
