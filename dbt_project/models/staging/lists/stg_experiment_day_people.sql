-- One row per day of an unnamed experiment, version of a list, and listed person who was logged that day.
with lists as (
    {{ list_periods() }}
),

batch_sends as (
    select list_wave, person_key, min(sent_on) as batch_sent_on
    from {{ ref('stg_batched_sends') }}
    inner join {{ ref('stg_batch_lists') }} using (wave_key, sent_on)
    where is_contact
    group by list_wave, person_key
),

listed_rows as (
    select
        sent_on, entry_number, list_wave, person_key, source_row, exposed_at, is_contact,
        is_contact and logged.arm_key = listed.arm_key and {{ in_list_period('exposed_at') }} as is_match
    from {{ ref('stg_batched_sends') }} as logged
    inner join {{ ref('stg_listed') }} as listed using (person_key)
    inner join lists using (entry_number)
    where wave_key = '' and last_control_at >= day_start and exposed_at < too_late_at and is_contact is not null
),

ranked as (
    select
        *,
        bool_or(not is_contact) over (partition by sent_on, entry_number) as has_listed_controls,
        row_number() over (
            partition by sent_on, entry_number, person_key order by is_match desc, is_contact, exposed_at, source_row
        ) as position
    from listed_rows
)

select
    sent_on, entry_number, list_wave, person_key, source_row, is_match, is_contact, has_listed_controls,
    -- If the experiment drew listed people, somebody whom the list reached later is here for the experiment.
    batch_sent_on is null or (batch_sent_on > sent_on and not has_listed_controls) as is_due
from ranked
left join batch_sends using (list_wave, person_key)
where position = 1
