-- One row per person and wave: the first exposure, which is the one that counts.
with ordered as (
    select
        *,
        -- A hash breaks ties, so that neither row order nor an arm's name decides them.
        row_number() over (
            partition by person_id, wave
            order by exposed_at, md5(concat(person_id, arm)), logged_probability, logged_outcome
        ) as position,
        min(arm) over (partition by person_id, wave)
            <> max(arm) over (partition by person_id, wave) as in_two_arms
    from {{ ref('stg_exposures') }}
    where sent_for is null
),

waves as (
    select
        wave,
        -- A table has no times, so its waves go by name, with w9 before w10.
        row_number() over (
            order by min(exposed_at), try_cast(wave as double), length(wave), wave
        ) as wave_number
    from {{ ref('stg_exposures') }}
    where sent_for is null
    group by wave
)

select
    person_id,
    record_id,
    wave,
    wave_number,
    exposed_at,
    arm,
    is_control,
    is_contact,
    in_two_arms,
    source_row,
    logged_outcome,
    logged_probability,
    list_number,
    listed_at,
    stratum,
    was_sent,
    predicted_uplift
from ordered
inner join waves using (wave)
where position = 1
