{% macro behaviour_windows() %}
    {{ return([7, 30, 90]) }}
{% endmacro %}

{% macro behaviour_measures() %}
    {% set measures = ['recency_days'] %}
    {% for days in behaviour_windows() %}
        {% do measures.extend(['count_' ~ days ~ 'd', 'value_' ~ days ~ 'd']) %}
    {% endfor %}
    {{ return(measures) }}
{% endmacro %}

{% macro within_days(days) -%}
    age <= {{ days * 86400000000 }}
{%- endmacro %}

{# One sum counts all three windows, in fields of 31 bits, in half the time of three sums. #}
{% macro tallies() -%}
    {{ adapter.dispatch('tallies', 'liftline')() }}
{%- endmacro %}

{% macro duckdb__tallies() -%}
    {%- for days in behaviour_windows() -%}
    cast({{ within_days(days) }} as bigint) * {{ 2 ** (31 * loop.index0) }}{{ ' + ' if not loop.last }}
    {%- endfor -%}
{%- endmacro %}

{# Its sums stop at 63 bits, so here the fields are a decimal's, of 9 digits. #}
{% macro spark__tallies() -%}
    {%- for days in behaviour_windows() -%}
    cast({{ within_days(days) }} as integer) * {{ 10 ** (9 * loop.index0) }}bd{{ ' + ' if not loop.last }}
    {%- endfor -%}
{%- endmacro %}

{% macro tally(sum, window) -%}
    {{ adapter.dispatch('tally', 'liftline')(sum, window) }}
{%- endmacro %}

{% macro duckdb__tally(sum, window) -%}
    cast(({{ sum }} >> {{ 31 * window }}) & 2147483647 as integer)
{%- endmacro %}

{% macro spark__tally(sum, window) -%}
    cast({{ sum }} % {{ 10 ** (9 * window + 9) }}bd div {{ 10 ** (9 * window) }} as integer)
{%- endmacro %}

{# 36 bits, so that 100 million of them add up within a bigint. #}
{% macro checksum_part(columns) -%}
    {{ adapter.dispatch('checksum_part', 'liftline')(columns) }}
{%- endmacro %}

{% macro duckdb__checksum_part(columns) -%}
    cast(hash(hash({{ columns }})) >> 28 as bigint)
{%- endmacro %}

{% macro spark__checksum_part(columns) -%}
    shiftrightunsigned(xxhash64({{ columns }}), 28)
{%- endmacro %}
