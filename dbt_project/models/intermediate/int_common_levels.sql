-- One row per level that enough of the experiment's people have.
-- A table may have a row per person and wave, so a level's rarity goes by its people and not its rows.
-- Where a category has more such levels than one-hot columns, each gets a code, which is the same in every run.
with in_experiment as (
    select attribute_id, level, {{ in_lower_case('level') }} as level_key, person_key
    from {{ source('raw', 'categories') }}
    where record_id in (select record_id from {{ ref('int_exposures') }})
),

counted as (
    select
        attribute_id,
        level_key,
        min(level) as level,
        count(distinct person_key) as people,
        row_number() over (partition by attribute_id order by count(*) desc, level_key) as position
    from in_experiment
    group by attribute_id, level_key
)

select
    attribute_id,
    level_key,
    level,
    position <= max_levels as has_one_hot,
    case when max(position) over (partition by attribute_id) > max_levels then {{ level_code('level_key') }} end as code
from counted
cross join {{ source('raw', 'settings') }}
where people >= {{ fewest_per_level() }} and level_key <> 'other' and position <= {{ most_coded_levels() }}
