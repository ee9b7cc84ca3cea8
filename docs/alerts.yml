# Example Prometheus rules for isrfs. monitoring.md says how to collect the metrics.
#
# Every node reports the whole cluster's metadata, so those rules fold the instances together.
# With several clusters, give each a job of its own.
groups:
  - name: isrfs
    rules:
      - alert: IsrfsNoLeader
        expr: max by (job, partition) (isrfs_partition_leader_id) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.partition }} has no leader, and takes no writes. Run isrfs health."

      - alert: IsrfsBelowMinIsr
        expr: >
          count by (job, partition)
          (isrfs_partition_in_sync_replicas < isrfs_partition_min_in_sync_replicas) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.partition }} has too few in-sync replicas to commit."

      - alert: IsrfsNoController
        expr: isrfs_controller_id == 0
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
        expr: min by (job, node) (isrfs_node_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} is down, or some node cannot reach it."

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

      - alert: IsrfsDamage
        expr: isrfs_damaged_replicas > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has damage that no peer has mended. See .cluster/errors."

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
