-- One row per exposure, with a null outcome where it is unknown.
with totals as (
    select exposure_id, sum(weighted) as total
    from {{ ref('int_outcome_parts') }}
    group by exposure_id
)

{%- if uses('answers') %},

answers as (
    select
        exposure_id,
        answer,
        over_at <= exposed_at as is_before,
        -- The nearest answer on each side of the exposure.
        row_number() over (
            partition by exposure_id, over_at <= exposed_at
            order by abs({{ days_between('exposed_at', 'over_at') }}), answer
        ) as position
    from {{ ref('int_exposures') }}
    inner join {{ ref('stg_answers') }} using (person_key)
    -- An answer with only the send's date is on neither side.
    where over_at <= exposed_at or (not_before >= window_start and over_at <= window_end)
),

movements as (
    select
        exposure_id,
        max(case when not is_before then answer end) - max(case when is_before then answer end) as distance
    from answers
    where position = 1
    group by exposure_id
)
{%- endif %}

{%- if uses('votes') %},

turnout as (
    select person_key, max(cast(voted as integer)) as voted
    from {{ ref('stg_votes') }}
    inner join {{ source('raw', 'settings') }} on election_at = outcome_election_at
    group by person_key
),

-- A file that lists only those who voted implies that the others did not. One that says "no" as well,
-- and not just as a stray, implies nothing.
unlisted as (select case when avg(voted) > 0.98 then 0 end as voted from turnout)
{%- endif %}

select
    exposure_id,
    case
        -- An open window is unknown, even if it already holds an outcome.
        when is_open then null
        when measure = 'column' then logged_outcome
        {%- if uses('votes') %}
        when measure = 'election' then case when exposed_at < window_end then coalesce(turnout.voted, unlisted.voted) end
        {%- endif %}
        {%- if uses('answers') %}
        when measure = 'moved' then cast(distance > 0 as integer)
        when measure = 'distance' then distance
        {%- endif %}
        when measure = 'any' then sign(coalesce(total, 0))
        else cast(coalesce(total, 0) as double)
    end as outcome
from {{ ref('int_exposures') }}
left join totals using (exposure_id)
{%- if uses('answers') %}
left join movements using (exposure_id)
{%- endif %}
{%- if uses('votes') %}
left join turnout using (person_key)
cross join unlisted
{%- endif %}
cross join {{ source('raw', 'settings') }}
