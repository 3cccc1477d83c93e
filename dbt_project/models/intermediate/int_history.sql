-- One row per event or send.
select person_key, event_at, type_id, event_value
from {{ ref('stg_events') }}

union all

select person_key, exposed_at, type_id, null
from {{ ref('int_contacts') }}
