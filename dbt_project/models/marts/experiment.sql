-- One row per person and wave, with a null outcome where it is not known yet.
with shares as (
    -- People who joined a standing holdout later were a draw of their own, perhaps with no controls.
    select
        wave_number,
        drawn_in_wave,
        coalesce(stratum, 0) as stratum,
        arm,
        count(*) / sum(count(*)) over (partition by wave_number, drawn_in_wave, coalesce(stratum, 0)) as share
    from {{ ref('int_exposures') }}
    group by wave_number, drawn_in_wave, coalesce(stratum, 0), arm
),

labelled as (
    select exposures.*, coalesce(stratum, 0) as stratum_or_none, outcome
    from {{ ref('int_exposures') }} as exposures
    inner join {{ ref('int_labels') }} using (exposure_id)
)

select
    exposure_id,
    person_key,
    wave,
    labelled.wave_number,
    labelled.arm,
    coalesce(logged_probability, share) as probability,
    -- A refund is capped as an order is.
    case
        -- The people of sources.always are here only for what they cost.
        when list_number is not null and stratum_or_none = -1 then null
        when abs(outcome) > outcome_cap then sign(outcome) * outcome_cap
        else outcome
    end as outcome,
    -- What costs are paid on.
    outcome as uncapped_outcome,
    {%- for measure in ['orders', 'order_amount', 'order_paid', 'order_discount'] if uses('orders') %}
    coalesce({{ measure }}, 0) as {{ measure }},
    {%- endfor %}
    cluster_id,
    exposed_at,
    coalesce(list_number, 0) as list_number,
    stratum_or_none as stratum,
    coalesce(was_sent, is_contact) as was_sent,
    predicted_uplift,
    labelled.drawn_in_wave,
    labelled.drawn_in_wave < labelled.wave_number as is_standing,
    is_open,
    in_two_arms,
    record_id is null as is_unknown_person,
    coalesce(next_exposed_at < window_end, false) as overlaps_next
from labelled
inner join {{ ref('int_waves') }} using (wave_number)
inner join shares
    on labelled.wave_number = shares.wave_number and labelled.drawn_in_wave = shares.drawn_in_wave
    and stratum_or_none = shares.stratum and labelled.arm = shares.arm
{%- if var('dated_people') %}
-- People were randomised with the household that they had then.
{{ join_record_spans('person_key', 'features_at') }}
{%- endif %}
left join (select person_key as described_key, record_id as described_by, cluster_id from {{ source('raw', 'records') }}) as records
    on person_key = described_key
    and described_by = {{ 'coalesce(span_record_id, record_id)' if var('dated_people') else 'record_id' }}
cross join (select outcome_cap from {{ source('raw', 'settings') }}) as settings
{%- if uses('orders') %}
left join {{ ref('int_orders') }} using (exposure_id)
{%- endif %}
{{ stored_in_order('exposure_id') }}
