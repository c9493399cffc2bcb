# Prometheus alerts for one Klamm cluster, whose nodes are scraped under job="klamm".
groups:
  - name: klamm
    rules:
      - alert: KlammNodeDown
        expr: up{job="klamm"} == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not answer"}
      - alert: KlammNotReady
        expr: klamm_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is not ready, and its /ready says why"}
      - alert: KlammNoController
        expr: sum by (job) (klamm_active_controller) != 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The cluster does not have exactly one active controller"}
      - alert: KlammControllerFlapping
        expr: max by (job) (delta(klamm_quorum_epoch[15m])) > 5
        labels: {severity: warning}
        annotations: {summary: "The controller keeps changing"}
      - alert: KlammOfflinePartitions
        expr: max by (job) (klamm_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} partitions have no leader"}
      - alert: KlammUnderMinIsr
        expr: klamm_under_min_isr_partitions > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} partitions on {{ $labels.instance }} refuse writes with acks=all"}
      - alert: KlammUnderReplicated
        expr: klamm_under_replicated_partitions > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} partitions on {{ $labels.instance }} lack a replica"}
      - alert: KlammIsrFlapping
        expr: increase(klamm_isr_shrinks_total[15m]) > 3 * klamm_leader_partitions
        labels: {severity: warning}
        annotations: {summary: "Followers of {{ $labels.instance }} keep falling behind"}
      - alert: KlammLossyElection
        expr: increase(klamm_leader_elections_total{kind=~"unclean|last_known"}[10m]) > 0
        labels: {severity: critical}
        annotations: {summary: "A leader was elected that may lack records; see klamm cluster history"}
      - alert: KlammDirectoryFailed
        expr: klamm_log_dir_failed == 1
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.dir }} on {{ $labels.instance }} has failed"}
      - alert: KlammDiskFull
        expr: klamm_log_dir_full == 1
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.dir }} on {{ $labels.instance }} refuses writes"}
      - alert: KlammDiskFilling
        expr: klamm_log_dir_available_bytes / klamm_log_dir_capacity_bytes < 0.15
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.dir }} on {{ $labels.instance }} has less than 15% left"}
      - alert: KlammDamagedPartitions
        expr: klamm_damaged_partitions > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} holds damaged batches, whose files its log names"}
      - alert: KlammUncleanablePartitions
        expr: klamm_uncleanable_partitions > 0
        labels: {severity: warning}
        annotations: {summary: "The cleaner of {{ $labels.instance }} has set partitions aside"}
      - alert: KlammHangingTransaction
        expr: klamm_max_last_stable_offset_lag > 0 and resets(klamm_max_last_stable_offset_lag[20m]) == 0
        for: 20m
        labels: {severity: warning}
        annotations: {summary: "A transaction on {{ $labels.instance }} holds readers back"}
      - alert: KlammConsumerFallingBehind
        expr: klamm_consumer_lag > 10000 and deriv(klamm_consumer_lag[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Group {{ $labels.group }} falls behind in {{ $labels.topic }}"}
      - alert: KlammFewDescriptors
        expr: process_open_fds{job="klamm"} / process_max_fds > 0.9
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is near its limit of open files"}
      - alert: KlammCertificateEndsSoon
        expr: klamm_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations: {summary: "The certificate of {{ $labels.listener }} on {{ $labels.instance }} ends within two weeks"}
      - alert: KlammStoreRefused
        expr: klamm_listener_security_stale > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot use the new stores or JAAS file of {{ $labels.listener }}"}
