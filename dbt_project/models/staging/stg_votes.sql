-- One row per person and election before the cut-off.
select
    person_id,
    election_at,
    election_type,
    coalesce(max(voted), 0) > 0 as voted
from {{ source('raw', 'votes') }}
cross join {{ source('raw', 'settings') }}
where election_at < cutoff
group by person_id, election_at, election_type
