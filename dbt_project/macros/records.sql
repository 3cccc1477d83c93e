{# Adds `spans`: the row of raw.record_spans that described the person just before `time`, if there is one. #}
{% macro join_record_spans(person_key, time) -%}
    left join (
        select person_key as span_key, record_id as span_record_id, valid_from, valid_until
        from {{ source('raw', 'record_spans') }}
    ) as spans on {{ person_key }} = span_key and valid_from < {{ time }} and coalesce({{ time }} <= valid_until, true)
{%- endmacro %}
