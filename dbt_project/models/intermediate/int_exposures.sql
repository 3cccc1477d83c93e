-- One row per person and wave, with its label window and the wave in which its arm was drawn.
-- A standing holdout is one randomisation, so its later waves look back to the first.
with drawn as (
    select
        assignments.*,
        case
            when waves.is_standing then min(case when waves.wave is not null then wave_number end)
                over (partition by person_id)
            else wave_number
        end as drawn_in_wave,
        lead(exposed_at) over (partition by person_id order by wave_number) as next_exposed_at
    from {{ ref('int_assignments') }} as assignments
    left join {{ ref('int_standing_waves') }} as waves on assignments.wave = waves.wave
)

select
    row_number() over (order by drawn.wave_number, drawn.person_id) as exposure_id,
    drawn.*,
    least(first_draw.listed_at, first_draw.exposed_at) as features_at,
    first_draw.record_id as features_record_id,
    {%- set window_end %}
    coalesce({{ add_days('outcome_election_at', 1) }}, {{ add_days('drawn.exposed_at', 'window_days') }})
    {%- endset %}
    {{- window_end }} as window_end,
    coalesce({{ window_end }} > label_cutoff, false) as is_open
from drawn
inner join {{ ref('int_assignments') }} as first_draw
    on drawn.person_id = first_draw.person_id and drawn.drawn_in_wave = first_draw.wave_number
cross join {{ source('raw', 'settings') }}
