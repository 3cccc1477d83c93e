{# A person's snapshots are neighbours: the audience's at wave 0, then one for each exposure. #}
{% macro snapshot_id(wave_number) -%}
    (cast(person_key as bigint) * 4294967296 + {{ wave_number }})
{%- endmacro %}
