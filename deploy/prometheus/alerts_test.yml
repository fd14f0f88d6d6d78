# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a sound cluster is quiet, with a delayed standby, an absent consumer and a switchover
    interval: 1m
    input_series:
      - {series: 'up{job="redoubt",instance="a"}', values: 1x20}
      - {series: 'up{job="other",instance="a"}', values: 0x20}
      - {series: 'redoubt_writable{job="redoubt",instance="a",database="app"}', values: 1x13 0x6}
      - {series: 'redoubt_writable{job="redoubt",instance="b",database="app"}', values: 0x14 1x5}
      - {series: 'redoubt_writable{job="redoubt-2",instance="c",database="app"}', values: 1x20}
      - {series: 'redoubt_healthy{instance="a",database="app"}', values: 1x13 0 1x5}
      - {series: 'redoubt_replication_lag_seconds{instance="b",database="app"}', values: 3601x20}
      - {series: 'redoubt_replication_delay_seconds{instance="b",database="app"}', values: 3600x20}
      - {series: 'redoubt_follower_connected{follower="search",role="consumer"}', values: 0x20}
      - {series: 'redoubt_storage_free_bytes{instance="a"}', values: 9e9x20}
      - {series: 'redoubt_storage_bytes{instance="a",kind="database"}', values: 5e9x20}
      - {series: 'redoubt_unguarded_commits_total{instance="a"}', values: 3x20}
      - {series: 'redoubt_diverged_folders{instance="a"}', values: 0x20}
      - {series: 'redoubt_certificate_expiry_timestamp_seconds{instance="a"}', values: 1300000x20}
      - {series: 'redoubt_etcd_certificate_expiry_timestamp_seconds{instance="a",database="app"}', values: 1300000x20}
      - {series: 'redoubt_window_shortened{instance="a"}', values: 0x20}
      - {series: 'redoubt_group_leader{instance="a",group="shop"}', values: 1x13 0x6}
      - {series: 'redoubt_group_leader{instance="b",group="shop"}', values: 0x14 1x5}
      - {series: 'redoubt_etcd_reachable{instance="a"}', values: 1x20}
      - {series: 'redoubt_may_lead{instance="a",database="app"}', values: 1x20}
      - {series: 'redoubt_may_lead{instance="b",database="app"}', values: 1x20}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[20m])', eval_time: 20m, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="redoubt",instance="a"}', values: 0x20}
      - {series: 'redoubt_writable{instance="a",database="none"}', values: 0x20}
      - {series: 'redoubt_writable{instance="a",database="two"}', values: 1x20}
      - {series: 'redoubt_writable{instance="b",database="two"}', values: 1x20}
      - {series: 'redoubt_healthy{database="app"}', values: 0x20}
      - {series: 'redoubt_replication_lag_seconds{database="app"}', values: 0+60x20}
      - {series: 'redoubt_replication_delay_seconds{database="app"}', values: 0x20}
      - {series: 'redoubt_follower_connected{database="app",role="standby"}', values: 0x20}
      - {series: 'redoubt_storage_free_bytes{database="app"}', values: 5e9x20}
      - {series: 'redoubt_storage_bytes{database="app",kind="database"}', values: 5e9x20}
      - {series: 'redoubt_unguarded_commits_total{database="app"}', values: 0x15 1x4}
      - {series: 'redoubt_diverged_folders{database="app"}', values: 1x20}
      - {series: 'redoubt_certificate_expiry_timestamp_seconds{instance="a"}', values: 1200000x20}
      - {series: 'redoubt_etcd_certificate_expiry_timestamp_seconds{database="app"}', values: 1200000x20}
      - {series: 'redoubt_window_shortened{database="app"}', values: 1x20}
      - {series: 'redoubt_archive_lag_seconds{database="app"}', values: 400x20}
      - {series: 'redoubt_archive_drill_age_seconds{database="app"}', values: 200000x20}
      - {series: 'redoubt_group_leader{instance="a",group="shop"}', values: 0x20}
      - {series: 'redoubt_group_leader{instance="b",group="shop"}', values: 0x20}
      - {series: 'redoubt_etcd_reachable{database="app"}', values: 0x20}
      - {series: 'redoubt_arbiter_reachable{database="app"}', values: 0x20}
      - {series: 'redoubt_arbiter_reachable{database="shop"}', values: 0x20}
      - {series: 'redoubt_may_lead{instance="a",database="app"}', values: 1x20}
      - {series: 'redoubt_may_lead{instance="b",database="app"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname, database) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: '{alertname="RedoubtDown"}'}
          - {value: 1, labels: '{alertname="RedoubtNoPrimary",database="none"}'}
          - {value: 1, labels: '{alertname="RedoubtGroupWithoutLeader"}'}
          - {value: 1, labels: '{alertname="RedoubtWindowShortened",database="app"}'}
          - {value: 1, labels: '{alertname="RedoubtSplitBrain",database="two"}'}
          - {value: 1, labels: '{alertname="RedoubtUnhealthy",database="app"}'}
          - {value: 1, labels: '{alertname="RedoubtLagging",database="app"}'}
          - {value: 1, labels: '{alertname="RedoubtFollowerLost",database="app"}'}
          - {value: 1, labels: '{alertname="RedoubtDiskLow",database="app"}'}
          - {value: 1, labels: '{alertname="RedoubtUnguardedCommits",database="app"}'}
          - {value: 1, labels: '{alertname="RedoubtDiverged",database="app"}'}
          - {value: 1, labels: '{alertname="RedoubtArchiveBehind",database="app"}'}
          - {value: 1, labels: '{alertname="RedoubtArchiveUnproven",database="app"}'}
          - {value: 1, labels: '{alertname="RedoubtCertificateExpiring"}'}
          - {value: 1, labels: '{alertname="RedoubtEtcdCertificateExpiring"}'}
          - {value: 1, labels: '{alertname="RedoubtEtcdUnreachable",database="app"}'}
          - {value: 1, labels: '{alertname="RedoubtBucketUnreachable",database="shop"}'}
          - {value: 1, labels: '{alertname="RedoubtNoCandidate",database="app"}'}
