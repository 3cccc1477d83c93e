-- One row per snapshot and common level of an event attribute: its share of the person's events that have one.
with shares as (
    select
        snapshot_id,
        is_audience,
        person_key,
        attribute,
        level,
        count(*) / sum(count(*)) over (partition by snapshot_id, attribute) as share
    from {{ ref('int_snapshots') }}
    inner join {{ source('raw', 'event_attributes') }} using (person_key)
    where {{ in_the_year_before('event_at') }}
    group by snapshot_id, is_audience, person_key, attribute, level
),

levels as (
    select
        attribute,
        level,
        row_number() over (order by attribute, level) as item_id,
        row_number() over (partition by attribute order by count(*) desc, level) as position
    from shares
    where not is_audience
    group by attribute, level
    having count(distinct person_key) >= {{ fewest_per_level() }}
)

select snapshot_id, person_key, item_id, attribute, level, share
from shares
inner join levels using (attribute, level)
cross join {{ source('raw', 'settings') }}
where position <= max_levels
{{ stored_in_order('person_key') }}
