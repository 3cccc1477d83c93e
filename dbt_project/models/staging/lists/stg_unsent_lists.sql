-- One row per list that the log does not show as sent: its newest version.
with newest as (
    select list_wave, max(entry_number) as entry_number
    from {{ source('raw', 'lists') }}
    anti join {{ ref('stg_list_starts') }} using (list_wave)
    group by list_wave
),

sizes as (
    select entry_number, count(*) as listed
    from {{ ref('stg_listed') }}
    semi join newest using (entry_number)
    group by entry_number
),

sends as (
    select list_wave, count(*) as sends from {{ ref('stg_list_sends') }} group by list_wave
)

select
    entry_number,
    list_wave as wave,
    entry,
    listed_as_of as as_of,
    listed_at,
    coalesce(listed, 0) as listed,
    coalesce(sends, 0) as sends,
    last_logged,
    -- A log with dates only puts a send at the start of its day.
    not (last_logged >= listed_as_of or last_logged = {{ local_midnight('listed_as_of') }}) as log_is_silent
from newest
inner join {{ source('raw', 'lists') }} using (entry_number, list_wave)
left join sizes using (entry_number)
left join sends using (list_wave)
cross join (select max(exposed_at) as last_logged from {{ source('raw', 'exposures') }}) as whole_log
