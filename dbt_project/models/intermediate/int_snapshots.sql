-- One row per set of features to build: each closed exposure, and each person who may be listed.
-- Both kinds go through the same SQL from here on.
with audience as (
    -- A table may describe a person once per wave, and the newest is the one to score.
    select
        records.person_key,
        coalesce(max_by(records.record_id, wave_number), min(records.record_id)) as record_id
    from {{ ref('stg_audience') }} as records
    left join (select record_id, wave_number from {{ ref('int_exposures') }} where exposed_at is null) as undated
        using (record_id)
    group by records.person_key
)

select
    exposure_id as snapshot_id,
    false as is_audience,
    person_key,
    -- With no record from before the exposure, today's stands in, and is tested for leaks.
    case when valid_from is null then features_record_id else span_record_id end as record_id,
    valid_from as recorded_at,
    features_at,
    features_at as reported_by
from {{ ref('int_exposures') }}
{{ join_record_spans('person_key', 'features_at') }}
where not is_open

union all

select
    {{ snapshot_id(0) }} as snapshot_id,
    true as is_audience,
    person_key,
    record_id,
    null as recorded_at,
    cutoff as features_at,
    -- Surveys and votes do not wait for the event log.
    label_cutoff as reported_by
from audience
cross join {{ source('raw', 'settings') }}

{{ stored_in_order('snapshot_id') }}
