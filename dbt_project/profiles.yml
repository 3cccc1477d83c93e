liftline:
  target: duckdb
  outputs:
    duckdb:
      type: duckdb
      path: "{{ env_var('LIFTLINE_WAREHOUSE') }}"
      # Otherwise dbt keeps the file locked after it has finished.
      keep_open: false
      config_options:
        autoinstall_known_extensions: false
      settings:
        TimeZone: UTC
