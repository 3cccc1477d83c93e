-- One row per exposure that has an arm, each in a wave.
{% set has_strata, has_firsts = uses('strata'), uses('first_exposures') %}
{% set is_repeat = 'is_own and coalesce(exposed_at > first_at, false)' if has_firsts else 'false' %}
select
    person_key,
    person_id,
    record_id,
    coalesce(wave, cast({{ period_of('exposed_at') }} as string), 'all') as wave,
    exposed_at,
    spelling as arm,
    is_control,
    not is_control or control_is_message as is_contact,
    {{ is_repeat }} as is_repeat,
    sent_for is null and not ({{ is_repeat }}) as is_draw,
    probability as logged_probability,
    outcome as logged_outcome,
    source_row,
    list_number,
    listed_at,
    {{ 'case when list_number is null then own_stratum else stratum end' if has_strata else 'stratum' }} as stratum,
    was_sent,
    predicted_uplift
from {{ ref('stg_combined_exposures') }}
inner join {{ ref('stg_arms') }} using (arm)
{%- if has_firsts %}
left join {{ ref('stg_first_exposures') }} using (person_key)
{%- endif %}
{%- if has_strata %}
left join {{ ref('stg_strata') }} on person_key = member_key and coalesce(source_row, -1) = member_row
    {{ 'and exposed_at is not distinct from member_at' if var('dated_people') }}
{%- endif %}
cross join {{ source('raw', 'settings') }}
