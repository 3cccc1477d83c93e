-- One row per one-hot column: each category's commonest levels in the experiment, and "other".
with kept as (
    select attribute_id, level_key, level
    from {{ ref('int_common_levels') }}
    where has_one_hot

    union all

    select attribute_id, 'other', 'other'
    from {{ source('raw', 'attributes') }}
    where kind = 'category'
)

select cast(row_number() over (order by attribute_id, level_key) as integer) as item_id, *
from kept
