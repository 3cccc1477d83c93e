-- One row per person and wave, with its label window and the wave in which its arm was drawn.
-- A standing holdout is one randomisation, so its later waves look back to the first.
with assignments as {{ inlined() }} (
    {%- if uses('wave_starts') %}
    select
        logged.{{ all_but('exposed_at') }},
        -- A proof keeps its own time, or it would be among its own features.
        case when starts_at is null or (is_contact and exposed_at < starts_at) then exposed_at else starts_at end
            as exposed_at
    from {{ ref('int_assignments') }} as logged
    left join {{ ref('int_wave_starts') }} as batches
        on logged.wave_number = batches.wave_number and exposed_at between first_logged and last_logged
    {%- else %}
    select * from {{ ref('int_assignments') }}
    {%- endif %}
),

returning_people as (
    select
        exposure_id,
        case when is_standing then min(case when is_standing is not null then exposure_id end)
            over (partition by person_key order by wave_number) end as first_draw_id,
        lead(exposed_at) over (partition by person_key order by wave_number) as next_exposed_at
    from assignments
    left join {{ ref('int_standing_waves') }} using (wave_number)
    where (select max(wave_number) from {{ ref('int_assignments') }}) > 1
),

looking_back as (
    select
        later.exposure_id,
        next_exposed_at,
        first_draw.wave_number as first_wave,
        least(listed_at, exposed_at) as first_at,
        record_id as first_record_id
    from returning_people as later
    left join assignments as first_draw on first_draw_id = first_draw.exposure_id
    where first_draw_id < later.exposure_id or next_exposed_at is not null
)

select
    assignments.exposure_id,
    person_key,
    record_id,
    wave_number,
    exposed_at,
    next_exposed_at,
    coalesce(first_wave, wave_number) as drawn_in_wave,
    case when first_wave is null then least(listed_at, exposed_at) else first_at end as features_at,
    case when first_wave is null then record_id else first_record_id end as features_record_id,
    {{ add_days('exposed_at', 'delay_days') }} as window_start,
    {%- set window_end %}
    coalesce({{ add_days('outcome_election_at', 1) }}, {{ window_end_after('exposed_at') }})
    {%- endset %}
    {{- window_end }} as window_end,
    coalesce({{ window_end }} > label_cutoff, false) as is_open,
    source_row,
    logged_outcome,
    arm,
    is_contact,
    in_two_arms,
    logged_probability,
    list_number,
    stratum,
    was_sent,
    predicted_uplift
from assignments
left join looking_back using (exposure_id)
cross join {{ source('raw', 'settings') }}
