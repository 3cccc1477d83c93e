-- One row per person and wave, with a null outcome where it is not known yet.
select
    exposure_id,
    exposures.person_id,
    wave,
    wave_number,
    arm,
    -- People who joined a standing holdout later were a draw of their own, perhaps with no controls.
    coalesce(
        logged_probability,
        count(*) over (partition by wave, drawn_in_wave, stratum, arm)
        / count(*) over (partition by wave, drawn_in_wave, stratum)
    ) as probability,
    outcome,
    cluster_id,
    exposed_at,
    coalesce(list_number, 0) as list_number,
    coalesce(stratum, 0) as stratum,
    coalesce(was_sent, is_contact) as was_sent,
    predicted_uplift,
    drawn_in_wave,
    drawn_in_wave < wave_number as is_standing,
    is_open,
    in_two_arms,
    record_id is null as is_unknown_person,
    coalesce(next_exposed_at < window_end, false) as overlaps_next
from {{ ref('int_exposures') }} as exposures
inner join {{ ref('int_labels') }} using (exposure_id)
left join {{ source('raw', 'records') }} using (record_id)
