-- One row per record and category that is not blank. A rare or unseen level is "other", and has no code.
select
    record_id,
    person_key,
    categories.attribute_id,
    coalesce(named.item_id, other.item_id) as item_id,
    coded.code
from {{ source('raw', 'categories') }} as categories
inner join {{ ref('int_levels') }} as other
    on categories.attribute_id = other.attribute_id and other.level_key = 'other'
left join {{ ref('int_levels') }} as named
    on categories.attribute_id = named.attribute_id and {{ in_lower_case('categories.level') }} = named.level_key
left join (select * from {{ ref('int_common_levels') }} where code is not null) as coded
    on categories.attribute_id = coded.attribute_id and {{ in_lower_case('categories.level') }} = coded.level_key
