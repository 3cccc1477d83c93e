-- One row per snapshot and type of election held before it. Item 0 covers all types.
-- Election files have dates and no times, so an election counts only once its day is over.
with votes as (
    select person_key, election_at, election_type, voted from {{ ref('stg_votes') }} where election_type <> ''

    union all

    select person_key, election_at, '', max(voted) from {{ ref('stg_votes') }} group by person_key, election_at
),

elections as (
    select
        election_at,
        election_type,
        dense_rank() over (order by election_type) - 1 as item_id,
        row_number() over (partition by election_type order by election_at) as ordinal,
        lead(election_at) over (partition by election_type order by election_at) as next_election_at
    from votes
    group by election_at, election_type
),

cast_before as (
    select snapshot_id, item_id, count(*) as votes, max(ordinal) as last_ordinal, max(election_at) as last_vote_at
    from {{ ref('int_snapshots') }}
    inner join votes using (person_key)
    inner join elections using (election_at, election_type)
    where voted and {{ add_days('election_at', 1) }} <= reported_by
    group by snapshot_id, item_id
)

select
    snapshot_id,
    person_key,
    item_id,
    election_type,
    is_audience,
    coalesce(votes, 0) as votes,
    coalesce(votes, 0) / ordinal as turnout,
    ordinal - last_ordinal as elections_since_last_vote,
    {{ days_between('last_vote_at', 'reported_by') }} as days_since_last_vote
from {{ ref('int_snapshots') }}
-- The latest election of each type, whose ordinal is the number held so far.
inner join elections
    on {{ add_days('election_at', 1) }} <= reported_by
    and reported_by < {{ add_days('coalesce(next_election_at, reported_by)', 1) }}
left join cast_before using (snapshot_id, item_id)
{{ stored_in_order('person_key') }}
