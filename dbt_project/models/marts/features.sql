-- One row per snapshot, with a column feature_N for each row of the catalog.
-- depends_on: {{ ref('feature_catalog') }}
{% set categories = catalog_entries('category') %}
{% set behaviours = catalog_entries('behaviour') %}
{% set voting = catalog_entries('voting') %}

with activities as (
    select * from {{ ref('int_behaviour') }} inner join {{ ref('int_activities') }} using (stream, activity)
),

one_hots as ({{ spread(categories, 'record_id', ref('int_one_hots')) }}),

behaviour as ({{ spread(behaviours, 'snapshot_id', 'activities') }}),

voting as ({{ spread(voting, 'snapshot_id', ref('int_voting')) }})

select
    snapshot_id,
    is_audience,
    snapshots.person_id,
    cluster_id
    {%- for feature_id, item_id, measure in catalog_entries('attribute') %},
    attribute_{{ item_id }} as feature_{{ feature_id }}
    {%- endfor %}
    {%- for feature_id, item_id, measure in categories %},
    cast(coalesce(feature_{{ feature_id }}, 0) as tinyint) as feature_{{ feature_id }}
    {%- endfor %}
    {%- for feature_id, item_id, measure in behaviours %},
    {#- No activity is a count of 0, but it has no recency. #}
    cast(coalesce(feature_{{ feature_id }}, {{ 'null' if measure == 'recency_days' else 0 }}) as double)
        as feature_{{ feature_id }}
    {%- endfor %}
    {%- for feature_id, item_id, measure in voting %},
    cast(feature_{{ feature_id }} as double) as feature_{{ feature_id }}
    {%- endfor %}
from {{ ref('int_snapshots') }} as snapshots
left join {{ source('raw', 'records') }} using (record_id)
left join one_hots using (record_id)
left join behaviour using (snapshot_id)
left join voting using (snapshot_id)
