# For `promtool test rules`, which metrics_test.sh runs. Samples are a minute apart, and the trouble
# begins after the fifth minute. A copy that is renewed has the time as its mtime.
rule_files: [../../docs/operations/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy cluster, beside another program's old file
    interval: 1m
    input_series:
      - {series: 'node_textfile_mtime_seconds{job="j",instance="a",file="/t/isrfs.prom"}', values: 0+60x30}
      - {series: 'node_textfile_mtime_seconds{job="j",instance="a",file="/t/apt.prom"}', values: 0x30}
      - {series: 'isrfs_controller_id{job="j",instance="a"}', values: 1x30}
      - {series: 'isrfs_healthy{job="j",instance="a"}', values: 1x30}
      - {series: 'isrfs_partition_leader_id{job="j",instance="a",partition="p"}', values: 1x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: every node is dead, and the copies are emptied
    interval: 1m
    input_series:
      - {series: 'node_textfile_mtime_seconds{job="j",instance="a",file="/t/isrfs.prom"}', values: 0+60x30}
      - {series: 'node_textfile_mtime_seconds{job="j",instance="b",file="isrfs.prom"}', values: 0+60x30}
      - {series: 'isrfs_controller_id{job="j",instance="a"}', values: 1x5 stale}
      - {series: 'isrfs_controller_id{job="j",instance="b"}', values: 1x5 stale}
    promql_expr_test:
      - expr: &firing count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: &all_down
          - {labels: '{alertname="IsrfsClusterDown",job="j"}', value: 1}
          - {labels: '{alertname="IsrfsNotReporting",job="j"}', value: 2}

  - name: every node is dead, and the copies stay as they were
    interval: 1m
    input_series:
      - {series: 'node_textfile_mtime_seconds{job="j",instance="a",file="/t/isrfs.prom"}', values: 0+60x4 300x25}
      - {series: 'node_textfile_mtime_seconds{job="j",instance="b",file="/t/isrfs.prom"}', values: 0+60x4 300x25}
      - {series: 'isrfs_controller_id{job="j",instance="a"}', values: 1x30}
      - {series: 'isrfs_controller_id{job="j",instance="b"}', values: 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m, exp_samples: *all_down}

  - name: every host of one cluster is gone, and another cluster runs
    interval: 1m
    input_series:
      - {series: 'isrfs_controller_id{job="j",instance="a"}', values: 1x5 stale}
      - {series: 'isrfs_controller_id{job="other",instance="z"}', values: 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="IsrfsClusterDown",job="j"}', value: 1}]

  - name: nothing is collected at all
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="IsrfsClusterDown"}', value: 1}]

  - name: a stale copy still names a leader
    interval: 1m
    input_series:
      - {series: 'node_textfile_mtime_seconds{job="j",instance="a",file="/t/isrfs.prom"}', values: 0+60x4 300x25}
      - {series: 'isrfs_controller_id{job="j",instance="a"}', values: 2x30}
      - {series: 'isrfs_controller_id{job="j",instance="b"}', values: 2x30}
      - {series: 'isrfs_partition_leader_id{job="j",instance="a",partition="p"}', values: 1x30}
      - {series: 'isrfs_partition_leader_id{job="j",instance="b",partition="p"}', values: 1x5 0x24}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples: [{labels: '{alertname="IsrfsNoLeader",job="j"}', value: 1}]

  - name: a stale copy still shows trouble that is over
    interval: 1m
    input_series:
      - {series: 'node_textfile_mtime_seconds{job="j",instance="a",file="/t/isrfs.prom"}', values: 0+60x4 300x25}
      - {series: 'isrfs_controller_id{job="j",instance="a"}', values: 0x30}
      - {series: 'isrfs_healthy{job="j",instance="a"}', values: 0x30}
      - {series: 'isrfs_node_up{job="j",instance="a",node="2"}', values: 0x30}
      - {series: 'isrfs_partition_leader_id{job="j",instance="a",partition="p"}', values: 0x30}
      - {series: 'isrfs_partition_in_sync_replicas{job="j",instance="a",partition="p"}', values: 1x30}
      - {series: 'isrfs_partition_min_in_sync_replicas{job="j",instance="a",partition="p"}', values: 2x30}
      - {series: 'isrfs_controller_id{job="j",instance="b"}', values: 2x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="IsrfsBelowMinIsr",job="j"}', value: 1}
          - {labels: '{alertname="IsrfsNoController",job="j"}', value: 1}
          - {labels: '{alertname="IsrfsNoLeader",job="j"}', value: 1}
          - {labels: '{alertname="IsrfsNodeDown",job="j"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="IsrfsNotReporting",job="j"}', value: 1}]

  - name: a cause that has no rule of its own
    interval: 1m
    input_series:
      - {series: 'isrfs_controller_id{job="j",instance="a"}', values: 1x30}
      - {series: 'isrfs_healthy{job="j",instance="a"}', values: 1x5 0x24}
    promql_expr_test:
      - expr: *firing
        eval_time: 21m
        exp_samples: [{labels: '{alertname="IsrfsUnhealthy",job="j"}', value: 1}]

  - name: cursors that have stopped, are too slow, keep up at a distance, and have nothing to do
    interval: 1m
    input_series:
      - {series: 'isrfs_controller_id{job="j",instance="a"}', values: 1x40}
      - {series: 'isrfs_cursor_offset{job="j",instance="a",partition="p",cursor="stopped"}', values: 7x40}
      - {series: 'isrfs_cursor_lag_records{job="j",instance="a",partition="p",cursor="stopped"}', values: 1x40}
      - {series: 'isrfs_cursor_offset{job="j",instance="a",partition="p",cursor="slow"}', values: 0+1x40}
      - {series: 'isrfs_cursor_lag_records{job="j",instance="a",partition="p",cursor="slow"}', values: 0+100x40}
      - {series: 'isrfs_cursor_offset{job="j",instance="a",partition="p",cursor="busy"}', values: 0+100x40}
      - {series: 'isrfs_cursor_lag_records{job="j",instance="a",partition="p",cursor="busy"}', values: 500x40}
      - {series: 'isrfs_cursor_offset{job="j",instance="a",partition="p",cursor="idle"}', values: 7x40}
      - {series: 'isrfs_cursor_lag_records{job="j",instance="a",partition="p",cursor="idle"}', values: 0x40}
    promql_expr_test:
      - expr: count by (alertname, cursor) (ALERTS{alertstate="firing"})
        eval_time: 38m
        exp_samples:
          - {labels: '{alertname="IsrfsCursorLagging",cursor="slow"}', value: 1}
          - {labels: '{alertname="IsrfsCursorLagging",cursor="stopped"}', value: 1}

  - name: a mirror that keeps up, and one that has stopped
    interval: 1m
    input_series:
      - {series: 'isrfs_controller_id{job="j",instance="a"}', values: 1x20}
      - {series: 'isrfs_mirror_age_seconds{job="j",instance="a",partition="running"}', values: 5x20}
      - {series: 'isrfs_mirror_age_seconds{job="j",instance="a",partition="stopped"}', values: 0+60x20}
    promql_expr_test:
      - expr: count by (alertname, partition) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="IsrfsMirrorBehind",partition="stopped"}', value: 1}]

  - name: a scrub that is late and has mended damage, and partitions near a quota, far from one and without
    interval: 1m
    input_series:
      - {series: 'isrfs_controller_id{job="j",instance="a"}', values: 1x80}
      - {series: 'isrfs_scrub_period_seconds{job="j",instance="a"}', values: 600x80}
      - {series: 'isrfs_scrub_age_seconds{job="j",instance="a"}', values: 0+60x80}
      - {series: 'isrfs_scrub_mended_total{job="j",instance="a"}', values: 0x40 1x39}
      - {series: 'isrfs_partition_quota_bytes{job="j",instance="a",partition="near"}', values: 100x80}
      - {series: 'isrfs_partition_file_bytes{job="j",instance="a",partition="near"}', values: 95x80}
      - {series: 'isrfs_partition_quota_bytes{job="j",instance="a",partition="far"}', values: 100x80}
      - {series: 'isrfs_partition_file_bytes{job="j",instance="a",partition="far"}', values: 50x80}
      - {series: 'isrfs_partition_quota_bytes{job="j",instance="a",partition="none"}', values: 0x80}
      - {series: 'isrfs_partition_file_bytes{job="j",instance="a",partition="none"}', values: 95x80}
    promql_expr_test:
      - expr: count by (alertname, partition) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="IsrfsQuotaFilling",partition="near"}', value: 1}]
      - expr: *firing
        eval_time: 75m
        exp_samples:
          - {labels: '{alertname="IsrfsQuotaFilling",job="j"}', value: 1}
          - {labels: '{alertname="IsrfsScrubFoundDamage",job="j"}', value: 1}
          - {labels: '{alertname="IsrfsScrubLate",job="j"}', value: 1}

  - name: certificates near their end and far from it, where one host of a client missed a renewal
    interval: 1m
    input_series:
      - {series: 'isrfs_controller_id{job="j",instance="a"}', values: 1x5}
      - {series: 'isrfs_certificate_expiry_timestamp_seconds{job="j",instance="a",node="1"}', values: 2500000x5}
      - {series: 'isrfs_certificate_expiry_timestamp_seconds{job="j",instance="a",node="2"}', values: 2700000x5}
      - {series: 'isrfs_client_certificate_expiry_timestamp_seconds{job="j",instance="a",client="web"}', values: 2700000x5}
      - {series: 'isrfs_client_certificate_expiry_timestamp_seconds{job="j",instance="b",client="web"}', values: 2500000x5}
      - {series: 'isrfs_client_certificate_expiry_timestamp_seconds{job="j",instance="a",client="far"}', values: 2700000x5}
    promql_expr_test:
      - expr: count by (alertname, node, client) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="IsrfsCertificateExpiring",node="1"}', value: 1}
          - {labels: '{alertname="IsrfsClientCertificateExpiring",client="web"}', value: 1}

  - name: each of the other rules
    interval: 1m
    input_series:
      - {series: 'isrfs_controller_id{job="j",instance="a"}', values: 1x20}
      - {series: 'isrfs_partition_unclean_elections_total{job="j",instance="a",partition="p"}', values: 0x15 1x4}
      - {series: 'isrfs_partition_in_sync_replicas{job="j",instance="a",partition="p"}', values: 2x20}
      - {series: 'isrfs_partition_replicas{job="j",instance="a",partition="p"}', values: 3x20}
      - {series: 'isrfs_partition_isr_shrinks_total{job="j",instance="a",partition="p"}', values: 0+1x20}
      - {series: 'isrfs_commit_latency_seconds_bucket{job="j",instance="a",le="0.25"}', values: 0+9x20}
      - {series: 'isrfs_commit_latency_seconds_bucket{job="j",instance="a",le="1"}', values: 0+10x20}
      - {series: 'isrfs_commit_latency_seconds_bucket{job="j",instance="a",le="+Inf"}', values: 0+10x20}
      - {series: 'isrfs_damaged_replicas{job="j",instance="a"}', values: 1x20}
      - {series: 'isrfs_disk_used_bytes{job="j",instance="a"}', values: 90x20}
      - {series: 'isrfs_disk_free_bytes{job="j",instance="a"}', values: 10x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="IsrfsDamage",job="j"}', value: 1}
          - {labels: '{alertname="IsrfsDiskFilling",job="j"}', value: 1}
          - {labels: '{alertname="IsrfsIsrFlapping",job="j"}', value: 1}
          - {labels: '{alertname="IsrfsOutOfSync",job="j"}', value: 1}
          - {labels: '{alertname="IsrfsSlowCommits",job="j"}', value: 1}
          - {labels: '{alertname="IsrfsUncleanElection",job="j"}', value: 1}
