-- One row per list after which the log is silent, with how its people did against its holdout.
with drawn as (
    select
        {{ snapshot_id('entry_number') }} as exposure_id,
        wave,
        person_key,
        reason = 'model' as is_listed,
        {{ add_days('listed_at', 'delay_days') }} as window_start,
        {{ window_end_after('listed_at') }} as window_end,
        -- A window that is partly over can show only part of the effect.
        uplift * greatest(0, least(1, ({{ days_between('listed_at', 'cutoff') }} - delay_days) / window_days)) as uplift
    from {{ ref('stg_unsent_lists') }}
    inner join {{ source('raw', 'ledger') }} using (entry_number)
    cross join (select cutoff, delay_days, window_days from {{ source('raw', 'settings') }}) as settings
    where log_is_silent and reason in ('model', 'holdout')
),

totals as (
    select exposure_id, sum(weight * value) as total
    from ({{ outcome_parts_in('drawn') }}) as parts
    group by exposure_id
),

labelled as (
    select
        wave,
        is_listed,
        uplift,
        cast(case when measure = 'any' then sign(coalesce(total, 0)) else coalesce(total, 0) end as double) as outcome
    from drawn
    left join totals using (exposure_id)
    cross join (select measure from {{ source('raw', 'settings') }}) as settings
)

select
    wave,
    avg(uplift) as predicted,
    avg(outcome) filter (where is_listed) - avg(outcome) filter (where not is_listed) as measured,
    sqrt(var_samp(outcome) * count(*) / count(*) filter (where is_listed) / count(*) filter (where not is_listed))
        as standard_error
from labelled
group by wave
having min(is_listed) <> max(is_listed)
