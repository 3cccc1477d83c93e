{# Times are UTC timestamps, so a day is always 24 hours. #}

{% macro add_days(time, days) -%}
    {{ adapter.dispatch('add_days', 'liftline')(time, days) }}
{%- endmacro %}

{% macro duckdb__add_days(time, days) -%}
    ({{ time }} + to_days(cast({{ days }} as integer)))
{%- endmacro %}

{% macro spark__add_days(time, days) -%}
    ({{ time }} + make_dt_interval({{ days }}))
{%- endmacro %}

{% macro microseconds_between(earlier, later) -%}
    {{ adapter.dispatch('microseconds_between', 'liftline')(earlier, later) }}
{%- endmacro %}

{% macro duckdb__microseconds_between(earlier, later) -%}
    (epoch_us({{ later }}) - epoch_us({{ earlier }}))
{%- endmacro %}

{% macro spark__microseconds_between(earlier, later) -%}
    timestampdiff(microsecond, {{ earlier }}, {{ later }})
{%- endmacro %}

{% macro days_between(earlier, later) -%}
    ({{ microseconds_between(earlier, later) }} / 86400e6)
{%- endmacro %}
