-- One row per snapshot, with a column feature_N for each row of the catalog.
-- depends_on: {{ ref('feature_catalog') }}
{% set catalog = catalog_by_family() %}
{% set rows_of = {
    'category': ref('int_one_hots'),
    'behaviour': ref('int_behaviour') ~ ' inner join ' ~ ref('int_activities') ~ ' using (stream, activity)',
    'voting': ref('int_voting'),
    'preference': ref('int_preferences'),
    'sequence': ref('int_recent'),
    'survey': ref('int_recent'),
} %}

select
    snapshot_id,
    is_audience,
    snapshots.person_id,
    cluster_id
    {%- for family, entries in catalog.items() %}
    {%- for feature_id, item_id, measure in entries %},
    {%- if family == 'attribute' %}
    attribute_{{ item_id }}
    {%- elif family == 'category' %}
    cast(coalesce(feature_{{ feature_id }}, 0) as tinyint)
    {#- No activity is a count or share of 0, but it has no recency. #}
    {%- elif family in ('behaviour', 'preference') and measure != 'recency_days' %}
    cast(coalesce(feature_{{ feature_id }}, 0) as double)
    {%- else %}
    cast(feature_{{ feature_id }} as double)
    {%- endif %} as feature_{{ feature_id }}
    {%- endfor %}
    {%- endfor %}
from {{ ref('int_snapshots') }} as snapshots
left join {{ source('raw', 'records') }} using (record_id)
{%- for family, entries in catalog.items() if family != 'attribute' %}
{%- set key = 'record_id' if family == 'category' else 'snapshot_id' %}
left join ({{ spread(entries, key, rows_of[family]) }}) as {{ family }}_columns using ({{ key }})
{%- endfor %}
