liftline:
  target: duckdb
  outputs:
    duckdb:
      type: duckdb
      path: "{{ env_var('LIFTLINE_WAREHOUSE', 'warehouse.duckdb') }}"
      config_options:
        autoinstall_known_extensions: false
        memory_limit: "{{ env_var('LIFTLINE_MEMORY_LIMIT', '2GiB') }}"
        threads: "{{ env_var('LIFTLINE_THREADS', '2') }}"
        enable_external_file_cache: false
        # Compressing a table costs more than all the reading that it is for.
        force_compression: uncompressed
      settings:
        TimeZone: UTC
    # Joins the Spark session of the process that calls dbt.
    spark:
      type: spark
      method: session
      host: unused
      schema: "{{ env_var('LIFTLINE_SCHEMA', 'liftline') }}"
      threads: 4
