models:
  - name: experiment
    data_tests:
      - grain: {arguments: {columns: [exposure_id]}}
