-- One row per person and election before the cut-off. `voted` is null where the file does not say.
select
    person_key,
    election_at,
    election_type,
    max(voted) > 0 as voted
from {{ source('raw', 'votes') }}
cross join {{ source('raw', 'settings') }}
where election_at < label_cutoff
group by person_key, election_at, election_type
