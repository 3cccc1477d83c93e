{# One row per version of a list, with the period in which a send can be one of its own. #}
{% macro list_periods() -%}
    select
        entry_number,
        list_wave,
        listed_as_of,
        {{ local_midnight('listed_as_of') }} as day_start,
        {{ add_days('valid_until', 28) }} as too_late_at
    from {{ source('raw', 'lists') }}
{%- endmacro %}

{# Needs the columns of list_periods. A log with dates only puts a send at the start of its day. #}
{% macro in_list_period(time) -%}
    (({{ time }} >= listed_as_of or {{ time }} = day_start) and {{ time }} < too_late_at)
{%- endmacro %}
