-- One row per logged row that has an arm and a time, and is no send of a published list.
select
    source_row,
    person_key,
    exposed_at,
    coalesce(wave, '') as logged_wave,
    {{ local_date('exposed_at') }} as sent_on,
    {{ in_lower_case('arm') }} as arm_key
from {{ ref('stg_logged_exposures') }}
{%- if uses('lists') %}
anti join {{ ref('stg_list_sends') }} using (source_row)
{%- endif %}
where arm is not null and exposed_at is not null
