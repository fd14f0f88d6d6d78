groups:
  - name: redoubt
    rules:
      - alert: RedoubtDown
        expr: up{job=~"redoubt.*"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "redoubt on {{ $labels.instance }} does not answer. Start it, and read its journal."
      - alert: RedoubtNoPrimary
        expr: sum by (job, database) (redoubt_writable) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "No node takes writes for {{ $labels.database }}. Any node's dashboard says why, and what to run."
      - alert: RedoubtGroupWithoutLeader
        expr: max by (job, group, group_id) (redoubt_group_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "No node takes writes in all of the group {{ $labels.group }}. Any node's dashboard says why, and what to run."
      - alert: RedoubtSplitBrain
        expr: sum by (job, database) (redoubt_writable) > 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Several nodes take writes for {{ $labels.database }}. Stop the application on all but one."
      - alert: RedoubtUnhealthy
        expr: redoubt_healthy == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.database }} on {{ $labels.instance }} has a problem. Its dashboard names it and its remedy."
      - alert: RedoubtLagging
        expr: redoubt_replication_lag_seconds - redoubt_replication_delay_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.database }} on {{ $labels.instance }} is over 30 s behind. Its dashboard shows whether in capture, shipping or applying."
      - alert: RedoubtFollowerLost
        expr: redoubt_follower_connected{role!="consumer"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Log of {{ $labels.database }} is piling up for {{ $labels.follower }}. Start it, or forget it as the dashboard on {{ $labels.instance }} says."
      - alert: RedoubtDiskLow
        expr: redoubt_storage_free_bytes < ignoring (kind) redoubt_storage_bytes{kind="database"} + 2 ^ 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has little room for a snapshot of {{ $labels.database }}. Free space, or lower `retain`."
      - alert: RedoubtWindowShortened
        expr: redoubt_window_shortened == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can restore less of {{ $labels.database }} than `retain` asks for. Free space, or raise `max_log_size`."
      - alert: RedoubtUnguardedCommits
        expr: increase(redoubt_unguarded_commits_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A program writes to {{ $labels.database }} without the guard. Start it with `redoubt run`."
      - alert: RedoubtDiverged
        expr: redoubt_diverged_folders > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} set commits of {{ $labels.database }} aside. Replay those that you want, then delete the folder."
      - alert: RedoubtArchiveBehind
        expr: redoubt_archive_lag_seconds > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The archive of {{ $labels.database }} lacks commits. The status of {{ $labels.instance }} says why."
      - alert: RedoubtArchiveUnproven
        expr: redoubt_archive_drill_age_seconds > 2 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No drill has restored {{ $labels.database }} from its archive lately. The status of {{ $labels.instance }} says why."
      - alert: RedoubtCertificateExpiring
        expr: redoubt_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has under 14 days left. Renew it, and send the daemon SIGHUP."
      - alert: RedoubtEtcdCertificateExpiring
        expr: min without (database) (redoubt_etcd_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate for etcd on {{ $labels.instance }} has under 14 days left. Renew it, and send the daemon SIGHUP."
      - alert: RedoubtEtcdUnreachable
        expr: redoubt_etcd_reachable == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach etcd, so it cannot fail over. Check etcd."
      - alert: RedoubtBucketUnreachable
        expr: redoubt_arbiter_reachable == 0 unless redoubt_etcd_reachable
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the archive's bucket, so it cannot fail over. Check the store."
      - alert: RedoubtNoCandidate
        expr: sum by (job, database) (redoubt_may_lead) < 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No standby could take over {{ $labels.database }}. Any node's dashboard says why."
