-- One row per kind of activity that becomes features: the commonest before an exposure.
-- Nothing that happened only after the exposures can add or displace a feature.
with seen as (
    select
        stream,
        activity,
        count(value_90d) > 0 as has_value,
        row_number() over (partition by stream order by count(*) desc, activity) as position
    from {{ ref('int_behaviour') }}
    inner join {{ ref('int_snapshots') }} using (snapshot_id)
    where not is_audience
    group by stream, activity
)

select
    row_number() over (order by stream, activity) as item_id,
    stream,
    activity,
    has_value
from seen
cross join {{ source('raw', 'settings') }}
where position <= max_event_types
