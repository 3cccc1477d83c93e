-- One row per logged row, and per person with an exposure that was not logged.
{% set numbers = range(var('stratum_columns')) %}
{% set columns %}{% for n in numbers %}stratum_{{ n }}{{ ', ' if not loop.last }}{% endfor %}{% endset %}
with members as (
    select distinct
        combined.person_key,
        coalesce(combined.source_row, -1) as source_row{{ ', combined.exposed_at' if var('dated_people') }}
        {%- for n in numbers %},
        coalesce(logged.stratum_{{ n }}, people.stratum_{{ n }}) as stratum_{{ n }}
        {%- endfor %}
    from {{ ref('stg_combined_exposures') }} as combined
    left join {{ source('raw', 'exposures') }} as logged on combined.source_row = logged.source_row
    {%- if var('dated_people') %}
    {{ join_record_spans('combined.person_key', 'combined.exposed_at') }}
    {%- endif %}
    left join {{ source('raw', 'people_strata') }} as people on combined.person_key = people.person_key
        {{ 'and people.record_id = coalesce(span_record_id, combined.record_id)' if var('dated_people') }}
),

strata as (
    select *, row_number() over (order by {{ columns | replace(',', ' nulls last,') }} nulls last) as stratum
    from (select distinct {{ columns }} from members) as combinations
)

select person_key as member_key, source_row as member_row, cast(stratum as integer) as own_stratum
    {{- ', exposed_at as member_at' if var('dated_people') }}
from members
inner join strata
    on {% for n in numbers %}members.stratum_{{ n }} is not distinct from strata.stratum_{{ n }}{{ ' and ' if not loop.last }}{% endfor %}
