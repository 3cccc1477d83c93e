-- One row per snapshot, with a column feature_N for each row of the catalog.
-- Every join has person_key, so a range of people can be read without building the rest.
-- depends_on: {{ ref('feature_catalog') }}
{% set catalog = catalog_by_family() %}
{% set one_hots, behaviour = ref('int_one_hots'), ref('int_behaviour') %}
{% set rows_of = {
    'voting': ref('int_voting'),
    'preference': ref('int_preferences'),
    'sequence': ref('int_recent'),
    'survey': ref('int_recent'),
} %}

select
    snapshot_id,
    is_audience,
    recorded_at,
    person_key,
    cluster_id
    {%- for family, entries in catalog.items() %}
    {%- for feature_id, item_id, measure, part_of in entries %},
    {%- set value = measure ~ '_' ~ part_of if family == 'behaviour' else 'cast(feature_' ~ feature_id ~ ' as double)' %}
    {%- if family == 'attribute' %}
    attribute_{{ item_id }}
    {%- elif family == 'category' %}
    cast(coalesce(level_{{ part_of }}, 0) = {{ item_id }} as tinyint)
    {%- elif family == 'code' %}
    code_{{ item_id }}
    {#- No activity is a count or share of 0, but it has no recency. #}
    {%- elif family in ('behaviour', 'preference') and measure != 'recency_days' %}
    coalesce({{ value }}, 0)
    {%- else %}
    {{ value }}
    {%- endif %} as feature_{{ feature_id }}
    {%- endfor %}
    {%- endfor %}
from {{ ref('int_snapshots') }} as snapshots
left join {{ source('raw', 'records') }} using (person_key, record_id)
{%- if 'category' in catalog %}
left join (
    select
        person_key,
        record_id
        {%- for attribute_id in catalog.category | map(attribute=3) | unique %},
        max(item_id) filter (where attribute_id = {{ attribute_id }}) as level_{{ attribute_id }}
        {%- endfor %}
        {%- for _, attribute_id, _, _ in catalog.get('code', []) %},
        max(code) filter (where attribute_id = {{ attribute_id }}) as code_{{ attribute_id }}
        {%- endfor %}
    from {{ one_hots }}
    group by person_key, record_id
) as levels using (person_key, record_id)
{%- endif %}
{%- if 'behaviour' in catalog %}
left join {{ behaviour }} using (person_key, snapshot_id)
{%- endif %}
{%- for family, entries in catalog.items() if family in rows_of %}
left join ({{ spread(entries, rows_of[family]) }}) as {{ family }}_columns using (person_key, snapshot_id)
{%- endfor %}
