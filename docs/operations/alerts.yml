# Example Prometheus rules for isrfs. monitoring.md says how to collect the metrics.
#
# Every node reports the whole cluster's metadata, so those rules fold the instances together.
# With several clusters, give each a job of its own.
groups:
  - name: isrfs
    rules:
      # A copy of the metrics that is no longer renewed says nothing about the present.
      - record: isrfs:stale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?isrfs.prom"} > 180

      - record: isrfs:reporting
        expr: isrfs_controller_id unless on (job, instance) isrfs:stale

      # A job whose hosts have all gone is remembered for a day. After that, or if nothing was ever
      # collected, the last line applies; with several clusters, repeat it with each one's job.
      - alert: IsrfsClusterDown
        expr: >
          count by (job) (last_over_time(isrfs_controller_id[1d])
            or node_textfile_mtime_seconds{file=~"(.*/)?isrfs.prom"})
          unless count by (job) (isrfs:reporting)
          or absent_over_time(isrfs_controller_id[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No isrfs node reports. All are down, or their metrics are not collected."

      - alert: IsrfsNotReporting
        expr: >
          count by (job, instance) (node_textfile_mtime_seconds{file=~"(.*/)?isrfs.prom"})
          unless on (job, instance) isrfs:reporting
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The node on {{ $labels.instance }} is down or hung, or its metrics are not collected."

      - alert: IsrfsNoLeader
        expr: >
          count by (job, partition)
          (isrfs_partition_leader_id == 0 unless on (job, instance) isrfs:stale)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.partition }} has no leader, and takes no writes. Run isrfs health."

      - alert: IsrfsBelowMinIsr
        expr: >
          count by (job, partition)
          (isrfs_partition_in_sync_replicas < isrfs_partition_min_in_sync_replicas
            unless on (job, instance) isrfs:stale)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.partition }} has too few in-sync replicas to commit."

      - alert: IsrfsNoController
        expr: isrfs_controller_id == 0 unless on (job, instance) isrfs:stale
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} knows no controller. Start a majority of the voters."

      - alert: IsrfsUncleanElection
        expr: max by (job, partition) (increase(isrfs_partition_unclean_elections_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.partition }} may have lost records. See lost+found on its replicas."

      - alert: IsrfsNodeDown
        expr: min by (job, node) (isrfs_node_up unless on (job, instance) isrfs:stale) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} is down, or some node cannot reach it."

      # This also covers the causes that have no rule of their own.
      - alert: IsrfsUnhealthy
        expr: count by (job) (isrfs_healthy == 0 unless on (job, instance) isrfs:stale)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The cluster is not healthy. Run isrfs health."

      - alert: IsrfsOutOfSync
        expr: count by (job, instance) (isrfs_partition_in_sync_replicas < isrfs_partition_replicas) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have replicas out of sync. Run isrfs top."

      - alert: IsrfsIsrFlapping
        expr: max by (job, partition) (increase(isrfs_partition_isr_shrinks_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "Replicas keep leaving the ISR of {{ $labels.partition }}."

      - alert: IsrfsSlowCommits
        expr: histogram_quantile(0.99, rate(isrfs_commit_latency_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits from {{ $labels.instance }} are slow. Check the network and the disks."

      # The cursor has yet to reach what was there half an hour ago, so its consumer has stopped or
      # is too slow. Allow more for one that runs less often.
      - alert: IsrfsCursorLagging
        expr: >
          count by (job, partition, cursor)
          (isrfs_cursor_lag_records > 0
            and isrfs_cursor_lag_records offset 30m > 0
            and isrfs_cursor_offset < isrfs_cursor_offset offset 30m + isrfs_cursor_lag_records offset 30m
            unless on (job, instance) isrfs:stale)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Records of {{ $labels.partition }} have waited half an hour for cursor {{ $labels.cursor }}."

      - alert: IsrfsDamage
        expr: isrfs_damaged_replicas > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has damage that no peer has mended. See .cluster/errors."

      - alert: IsrfsScrubFoundDamage
        expr: increase(isrfs_scrub_mended_total[1d]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The scrub of {{ $labels.instance }} has mended damage. Check that disk."

      - alert: IsrfsScrubLate
        expr: isrfs_scrub_age_seconds > isrfs_scrub_period_seconds
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not read all its replicas within scrub.ms."

      - alert: IsrfsQuotaFilling
        expr: >
          max by (job, partition)
          (isrfs_partition_file_bytes / (isrfs_partition_quota_bytes > 0) unless on (job, instance) isrfs:stale) >= 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.partition }} has used at least 90% of its quota.bytes."

      - alert: IsrfsMirrorBehind
        expr: min by (job, partition) (isrfs_mirror_age_seconds unless on (job, instance) isrfs:stale) > 300
        labels: {severity: warning}
        annotations:
          summary: "The mirror {{ $labels.partition }} is over 5 minutes behind. Check that isrfs mirror runs."

      - alert: IsrfsDiskFilling
        expr: isrfs_disk_used_bytes / (isrfs_disk_used_bytes + isrfs_disk_free_bytes) >= 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is at least 90% full."

      - alert: IsrfsCertificateExpiring
        expr: max by (job, node) (isrfs_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of node {{ $labels.node }} expires within 30 days. Run isrfs renew."

      - alert: IsrfsClientCertificateExpiring
        expr: min by (job, client) (isrfs_client_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "A certificate of client {{ $labels.client }} expires within 30 days. Run isrfs renew."
