-- One row per row of stg_marked_exposures, and per exposure of somebody in sources.holdout.
select
    source_row, person_key, person_id, record_id, wave, arm, exposed_at, listed_at, is_own,
    probability, outcome, sent_for, list_number, stratum, was_sent, predicted_uplift
from {{ ref('stg_marked_exposures') }}
{%- if uses('holdout_twins') %}
-- A stray send to somebody who is held out leaves them in control.
anti join (select person_key as held_key from {{ ref('stg_held_out') }}) as held_out
    on person_key = held_key and is_own and arm is not null
{%- endif %}

{%- for holdout in ['holdout_twins', 'holdout_waves'] if uses(holdout) %}

union all

select
    null, person_key, person_id, record_id, wave, control, exposed_at, listed_at, true,
    null, null, null, null, null, null, null
from {{ ref('stg_' ~ holdout) }}
cross join {{ source('raw', 'settings') }}
{%- if uses('always') %}
{{ join_always('person_key', 'exposed_at') }}
where always_key is null
{%- endif %}
{%- endfor %}
