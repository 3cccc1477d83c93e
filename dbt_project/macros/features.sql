{# The catalog holds ids and our own words only; the user's names never become SQL. #}
{% macro catalog_entries(family) %}
    {% set query %}
        select feature_id, item_id, measure
        from {{ ref('feature_catalog') }}
        where family = '{{ family }}'
        order by feature_id
    {% endset %}
    {{ return(run_query(query).rows if execute else []) }}
{% endmacro %}

{% macro behaviour_windows() %}
    {{ return([7, 30, 90]) }}
{% endmacro %}

{# One column per feature, from a table with a row per `key` and item. #}
{% macro spread(entries, key, rows) %}
    select
        {{ key }}
        {%- for feature_id, item_id, measure in entries %},
        max(case when item_id = {{ item_id }} then {{ measure }} end) as feature_{{ feature_id }}
        {%- endfor %}
    from {{ rows }}
    group by {{ key }}
{% endmacro %}
