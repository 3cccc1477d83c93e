-- One row per set of features to build: each closed exposure, and each person who may be listed.
-- Both kinds go through the same SQL from here on.
with audience as (
    select
        records.person_id,
        records.record_id,
        -- A table may describe a person once per wave, and the newest is the one to score.
        row_number() over (
            partition by records.person_id order by wave_number desc nulls last, records.record_id
        ) as position
    from {{ source('raw', 'records') }} as records
    left join {{ ref('int_exposures') }} as exposures
        on records.record_id = exposures.record_id and exposures.exposed_at is null
    where in_audience
)

select
    exposure_id as snapshot_id,
    false as is_audience,
    person_id,
    features_record_id as record_id,
    features_at,
    features_at as reported_by
from {{ ref('int_exposures') }}
where not is_open

union all

select
    -row_number() over (order by person_id) as snapshot_id,
    true as is_audience,
    person_id,
    record_id,
    cutoff as features_at,
    -- Surveys and votes do not wait for the event log.
    label_cutoff as reported_by
from audience
cross join {{ source('raw', 'settings') }}
where position = 1
