{# Times are UTC timestamps, so a day is always 24 hours. #}

{% macro add_days(time, days) -%}
    {{ adapter.dispatch('add_days', 'liftline')(time, days) }}
{%- endmacro %}

{% macro duckdb__add_days(time, days) -%}
    ({{ time }} + to_microseconds(cast(({{ days }}) * 86400e6 as bigint)))
{%- endmacro %}

{% macro spark__add_days(time, days) -%}
    ({{ time }} + make_dt_interval(0, 0, 0, cast(({{ days }}) * 86400e0 as decimal(18, 6))))
{%- endmacro %}

{# The end of the outcome window of an exposure at `time`, by the columns of raw.settings. #}
{% macro window_end_after(time) -%}
    {{ add_days(time, 'delay_days + window_days') }}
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

{% macro dates_between(earlier, later) -%}
    round({{ days_between('cast(' ~ earlier ~ ' as timestamp)', 'cast(' ~ later ~ ' as timestamp)') }})
{%- endmacro %}

{% macro local_date(time) -%}
    cast({{ convert_zone(time, 'UTC', var('time_zone')) }} as date)
{%- endmacro %}

{# The start of the campaign's day that holds `time`, in UTC. #}
{% macro local_midnight(time) -%}
    {{ convert_zone('cast(' ~ local_date(time) ~ ' as timestamp)', var('time_zone'), 'UTC') }}
{%- endmacro %}

{# The first date of the day, week or month that the column wave_every, of raw.settings, asks for. #}
{% macro period_of(time) -%}
    cast(
        case wave_every
            when 'week' then date_trunc('week', {{ local_date(time) }})
            when 'month' then date_trunc('month', {{ local_date(time) }})
            else {{ local_date(time) }}
        end
    as date)
{%- endmacro %}

{% macro convert_zone(time, from_zone, to_zone) -%}
    {{ time if from_zone == to_zone else adapter.dispatch('convert_zone', 'liftline')(time, from_zone, to_zone) }}
{%- endmacro %}

{% macro duckdb__convert_zone(time, from_zone, to_zone) -%}
    timezone('{{ to_zone }}', timezone('{{ from_zone }}', {{ time }}))
{%- endmacro %}

{% macro spark__convert_zone(time, from_zone, to_zone) -%}
    convert_timezone('{{ from_zone }}', '{{ to_zone }}', {{ time }})
{%- endmacro %}
