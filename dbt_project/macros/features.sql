{# The catalog holds ids and our own words only; the user's names never become SQL. #}
{% macro catalog_by_family() %}
    {% set query %}
        select family, feature_id, item_id, measure, part_of from {{ ref('feature_catalog') }} order by feature_id
    {% endset %}
    {% set families = {} %}
    {% for row in (run_query(query).rows if execute else []) %}
        {% do families.setdefault(row[0], []).append(row[1:]) %}
    {% endfor %}
    {{ return(families) }}
{% endmacro %}

{% macro in_the_year_before(time) -%}
    {{ time }} < features_at and {{ time }} >= {{ add_days('features_at', -365) }}
{%- endmacro %}

{# A rarer level teaches nothing, and may be somebody's name or address. #}
{% macro fewest_per_level() -%} 5 {%- endmacro %}

{% macro most_coded_levels() -%} 10000 {%- endmacro %}

{# 24 bits of the level's hash, which a float32 holds exactly. #}
{% macro level_code(text) -%}
    cast({{ adapter.dispatch('from_hex', 'liftline')('substr(md5(' ~ text ~ '), 1, 6)') }} as integer)
{%- endmacro %}

{% macro duckdb__from_hex(digits) -%} '0x' || {{ digits }} {%- endmacro %}

{% macro spark__from_hex(digits) -%} conv({{ digits }}, 16, 10) {%- endmacro %}

{# One column per feature, from a table with a row per snapshot and item. #}
{% macro spread(entries, rows) %}
    select
        person_key,
        snapshot_id
        {%- for feature_id, item_id, measure, _ in entries %},
        max({{ measure }}) filter (where item_id = {{ item_id }}) as feature_{{ feature_id }}
        {%- endfor %}
    from {{ rows }}
    group by person_key, snapshot_id
{% endmacro %}

{% macro in_lower_case(text) -%}
    {{ adapter.dispatch('in_lower_case', 'liftline')(text) }}
{%- endmacro %}

{% macro duckdb__in_lower_case(text) -%} lower({{ text }}) {%- endmacro %}

{# Spark lowers a capital sigma and a dotted I by their context. #}
{% macro spark__in_lower_case(text) -%} lower(translate({{ text }}, '\u03a3\u0130', '\u03c3i')) {%- endmacro %}
