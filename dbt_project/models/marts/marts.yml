models:
  - name: experiment
    data_tests:
      - grain: {arguments: {columns: [person_id, wave]}}
  - name: features
    data_tests:
      - grain: {arguments: {columns: [snapshot_id]}}
