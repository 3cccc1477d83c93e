{# Adds `always_key`, which is null unless the row's person was added by hand at that time. Periods do not overlap. #}
{% macro join_always(person_key, time) %}
    left join (
        select person_key as always_key, since as always_since, until as always_until
        from {{ source('raw', 'always_periods') }}
    ) as always_periods
        on {{ person_key }} = always_key
        and (always_since is null or {{ time }} >= always_since)
        and (always_until is null or {{ time }} < always_until)
{% endmacro %}
