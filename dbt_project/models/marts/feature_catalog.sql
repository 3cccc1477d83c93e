-- One row per feature: its name, the column or history it comes from, and how it is measured.
-- `part_of` is a level's attribute, or a behaviour's activity.
with behaviour_measures as (
    {%- for measure in behaviour_measures() %}
    {{ 'union all ' if not loop.first }}select '{{ measure }}' as measure, {{ measure.startswith('value') }} as needs_value
    {%- endfor %}
),

voting_measures as (
    select 'votes' as measure
    union all select 'turnout'
    union all select 'elections_since_last_vote'
    union all select 'days_since_last_vote'
),

entries as (
    select 'attribute' as family, attribute_id as item_id, kind as measure, name as origin, name, null as part_of
    from {{ source('raw', 'attributes') }}
    where kind <> 'category'

    union all

    select 'category', item_id, 'one_hot', name, concat(name, '=', level), cast(attribute_id as string)
    from {{ ref('int_levels') }}
    inner join {{ source('raw', 'attributes') }} using (attribute_id)

    union all

    select 'code', attribute_id, 'code', name, concat(name, '#code'), null
    from {{ source('raw', 'attributes') }}
    where attribute_id in (select attribute_id from {{ ref('int_common_levels') }} where code is not null)

    union all

    select 'behaviour', item_id, measure, origin, concat(origin, '_', measure), code
    from (
        select *, case when stream = 'contact' then concat('sent_', activity) else activity end as origin
        from {{ ref('int_activities') }}
    ) as activities
    inner join behaviour_measures on has_value or not needs_value
    {%- if uses('voting') %}

    union all

    select 'voting', item_id, measure, 'votes', concat(coalesce(nullif(election_type, ''), 'all'), '_', measure), null
    from (select distinct item_id, election_type from {{ ref('int_voting') }} where not is_audience) as types
    cross join voting_measures
    {%- endif %}
    {%- if uses('preferences') %}

    union all

    select distinct 'preference', item_id, 'share', attribute, concat(attribute, '_share=', level), null
    from {{ ref('int_preferences') }}
    {%- endif %}
    {%- if uses('recent') %}

    union all

    select 'sequence', item_id, measure, 'recent events', concat('recent_', item_id, '_', measure), null
    from (select distinct item_id from {{ ref('int_recent') }} where not is_audience and item_id > 0) as places
    cross join (select 'type' as measure union all select 'days') as sequence_measures

    union all

    -- A model that leant on the earlier answer would be lost among people who were never asked.
    select 'survey', 0, 'answer', 'surveys', 'earlier_answer', null
    from (select count(*) as answered from {{ ref('int_recent') }} where is_audience and item_id = 0) as asked
    where answered >= 0.9 * (select count(*) from {{ ref('int_snapshots') }} where is_audience) and answered > 0
    {%- endif %}
)

select row_number() over (order by family, item_id, measure) as feature_id, *
from entries
