{# The catalog holds ids and our own words only; the user's names never become SQL. #}
{% macro catalog_by_family() %}
    {% set query %}
        select family, feature_id, item_id, measure from {{ ref('feature_catalog') }} order by feature_id
    {% endset %}
    {% set families = {} %}
    {% for family, feature_id, item_id, measure in (run_query(query).rows if execute else []) %}
        {% do families.setdefault(family, []).append((feature_id, item_id, measure)) %}
    {% endfor %}
    {{ return(families) }}
{% endmacro %}

{% macro behaviour_windows() %}
    {{ return([7, 30, 90]) }}
{% endmacro %}

{% macro in_the_year_before(time) -%}
    {{ time }} < features_at and {{ time }} >= {{ add_days('features_at', -365) }}
{%- endmacro %}

{# A rarer level teaches nothing, and may be somebody's name or address. #}
{% macro fewest_per_level() -%} 5 {%- endmacro %}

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
