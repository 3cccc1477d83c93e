-- One row per snapshot and recent event, item 1 being the newest. Item 0 is the last survey answer.
with events as (
    select
        snapshot_id,
        row_number() over (partition by snapshot_id order by event_at desc, type_code) as item_id,
        type_code,
        {{ days_between('event_at', 'features_at') }} as days
    from {{ ref('int_snapshots') }}
    inner join {{ ref('stg_events') }} using (person_id)
    inner join {{ source('raw', 'sequence_types') }} using (event_type)
    where {{ in_the_year_before('event_at') }}
),

answers as (
    select
        snapshot_id,
        answer,
        row_number() over (partition by snapshot_id order by over_at desc, answer) as position
    from {{ ref('int_snapshots') }}
    inner join {{ source('raw', 'answers') }} using (person_id)
    where over_at <= reported_by
)

select snapshot_id, item_id, type_code as type, days, null as answer
from events
cross join {{ source('raw', 'settings') }}
where item_id <= sequence_length

union all

select snapshot_id, 0, null, null, answer
from answers
where position = 1
