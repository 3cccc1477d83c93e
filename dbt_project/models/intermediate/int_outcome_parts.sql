-- One row per exposure and part of the outcome that it has.
with in_window as (
    {{ outcome_parts_in(ref('int_exposures')) }}
)

select exposure_id, part_id, cast(value as double) as value, weight * value as weighted
from in_window

union all

select exposure_id, part_id, value, null
from {{ ref('int_exposures') }}
inner join {{ source('raw', 'logged_parts') }} using (source_row)
