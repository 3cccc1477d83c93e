-- One row per snapshot, with the people's feature columns under their own names.
{{ config(materialized='view') }}
-- depends_on: {{ ref('int_snapshots') }}
select * from {{ source('raw', 'people').schema }}.described
