{# A row per exposure_id of `windows` and part of the outcome that falls in [window_start, window_end). #}
{% macro outcome_parts_in(windows) -%}
    select
        exposure_id,
        part_id,
        weight,
        cast(
            case measure when 'sum' then coalesce(sum(event_value), 0) when 'count' then count(*) else 1 end
        as decimal(19, 4)) as value
    from {{ windows }} as windows
    inner join (
        select person_key, event_at, event_value, part_id, measure, weight
        from {{ ref('stg_events') }}
        inner join {{ source('raw', 'event_types') }} using (type_id)
        inner join {{ source('raw', 'outcome_events') }} using (event_type)
    ) as outcome_events
        on windows.person_key = outcome_events.person_key
        and event_at >= window_start
        and event_at < window_end
    group by exposure_id, part_id, measure, weight
{%- endmacro %}
