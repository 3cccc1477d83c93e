-- One row per exposure that has orders, over the same window as its outcome.
with matched as (
    select exposure_id, orders, order_amount, order_paid, order_discount
    from {{ ref('int_exposures') }} as exposures
    inner join {{ source('raw', 'orders') }} as dated
        on exposures.person_key = dated.person_key
        and ordered_at >= window_start
        and ordered_at < window_end

    union all

    select exposure_id, orders, order_amount, order_paid, order_discount
    from {{ ref('int_exposures') }}
    inner join {{ source('raw', 'orders') }} using (source_row)
)

select
    exposure_id
    {%- for measure in ['orders', 'order_amount', 'order_paid', 'order_discount'] %},
    -- Sums of doubles depend on row order; sums of decimals do not.
    cast(sum(cast({{ measure }} as decimal(18, 4))) as double) as {{ measure }}
    {%- endfor %}
from matched
group by exposure_id
