-- One row per kind of activity that becomes features: the commonest before an exposure.
-- Nothing that happened only after a person's exposures can add or displace a feature.
with named as (
    select type_id, 'event' as stream, event_type as activity from {{ source('raw', 'event_types') }}
    union all
    select distinct type_id, 'contact', arm from {{ ref('int_contacts') }}
),

seen as (
    select
        type_id,
        count(*) as times,
        -- Values are summed over a shorter time than recency looks back.
        count(case when event_at >= {{ add_days('since', 365 - behaviour_windows() | max) }} then event_value end) > 0
            as has_value
    from {{ ref('int_history') }}
    inner join {{ ref('int_spans') }} using (person_key)
    where event_at >= since and event_at < until
    group by type_id
),

ranked as (
    select *, row_number() over (partition by stream order by times desc, activity) as position
    from seen
    inner join named using (type_id)
)

select
    row_number() over (order by stream, activity) as item_id,
    type_id,
    stream,
    activity,
    times,
    has_value,
    left(md5(concat(stream, activity)), 15) as code
from ranked
cross join {{ source('raw', 'settings') }}
where position <= max_event_types
