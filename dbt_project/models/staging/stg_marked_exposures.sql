-- One row per logged row before as-of, and per person whom a sent list drew.
{% set has_lists, has_late = uses('lists'), uses('late_sends') %}
with marked as (
    select
        source_row, logged.person_key, person_id, record_id,
        {{ 'coalesce(main_wave, wave)' if has_late else 'wave' }} as wave,
        arm, probability, outcome,
        {{ 'coalesce(sent_at, exposed_at)' if has_lists else 'exposed_at' }} as exposed_at,
        {%- set list_wave = 'list_wave' if has_lists else 'cast(null as string)' %}
        {%- if uses('always') %}
        -- Whatever else somebody of sources.always was sent, it was no draw.
        coalesce({{ list_wave }}, case when always_key is not null then 'always' end) as sent_for,
        {%- else %}
        {{ list_wave }} as sent_for,
        {%- endif %}
        cast(null as integer) as list_number,
        cast(null as timestamp) as listed_at,
        cast(null as integer) as stratum,
        cast(null as boolean) as was_sent,
        cast(null as double) as predicted_uplift
    from {{ ref('stg_logged_exposures') }} as logged
    {%- if uses('always') %}
    {{ join_always('logged.person_key', 'logged.exposed_at') }}
    {%- endif %}
    {%- if has_late %}
    left join {{ ref('stg_late_sends') }} using (source_row)
    {%- endif %}
    {%- if has_lists %}
    left join {{ ref('stg_list_sends') }} using (source_row)

    union all

    select
        null, person_key, person_id, record_id, list_wave, arm, probability, null, exposed_at, null,
        list_number, listed_at, stratum, was_sent, predicted_uplift
    from {{ ref('stg_list_assignments') }}
    {%- endif %}
)

select
    source_row, person_key, person_id, record_id, wave, arm, probability, outcome,
    sent_for is null and list_number is null as is_own,
    -- If events have no time of day, one on the send's own day may have come after it, and so is no feature.
    case
        when has_dates_only and not is_reported_apart then {{ local_midnight('exposed_at') }}
        else exposed_at
    end as exposed_at,
    case
        when has_dates_only and is_reported_apart then {{ local_midnight('least(listed_at, exposed_at)') }}
        else listed_at
    end as listed_at,
    sent_for, list_number, stratum, was_sent, predicted_uplift
from marked
cross join {{ source('raw', 'settings') }}
