-- One row per send. Its arm has a negative type_id, so that sends can be counted as events are.
with sends as (
    select distinct person_key, exposed_at, arm
    from {{ ref('stg_exposures') }}
    where is_contact and exposed_at is not null and list_number is null
),

arms as (
    select arm, cast(-row_number() over (order by arm) as integer) as type_id
    from sends
    group by arm
)

select person_key, exposed_at, arm, type_id
from sends
inner join arms using (arm)
{{ stored_in_order('person_key') }}
