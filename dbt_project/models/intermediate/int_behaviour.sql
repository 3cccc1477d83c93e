-- One row per snapshot and kind of activity in the 365 days strictly before it.
with activity as (
    select person_id, event_at, 'event' as stream, event_type as activity, event_value
    from {{ ref('stg_events') }}

    union all

    select distinct person_id, exposed_at, 'contact', arm, null
    from {{ ref('stg_exposures') }}
    where is_contact and exposed_at is not null and list_number is null
)

select
    snapshot_id,
    stream,
    activity,
    {%- for days in behaviour_windows() %}
    {%- set in_window = 'event_at >= ' ~ add_days('features_at', -days) %}
    count(case when {{ in_window }} then 1 end) as count_{{ days }}d,
    sum(case when {{ in_window }} then event_value end) as value_{{ days }}d,
    {%- endfor %}
    min({{ days_between('event_at', 'features_at') }}) as recency_days
from {{ ref('int_snapshots') }} as snapshots
inner join activity
    on snapshots.person_id = activity.person_id
    and {{ in_the_year_before('event_at') }}
group by snapshot_id, stream, activity
