# Run with: promtool test rules docs/alerts/tests.yml
rule_files: [rules.yml]
tests:
  - name: a restart pages nobody, and a replica that stays away does
    interval: 1m
    input_series:
      - {series: 'klamm_under_replicated_partitions{instance="a"}', values: "0 3x4 0 2x15"}
    alert_rule_test:
      - {alertname: KlammUnderReplicated, eval_time: 12m}
      - alertname: KlammUnderReplicated
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: 2 partitions on a lack a replica}
  - name: a failover pages nobody, and a quorum without a leader does
    interval: 1m
    input_series:
      - {series: 'klamm_active_controller{job="klamm",instance="a"}', values: "1 1 0x9"}
      - {series: 'klamm_active_controller{job="klamm",instance="b"}', values: "0 0 1 1 1 0x6"}
    alert_rule_test:
      - {alertname: KlammNoController, eval_time: 4m}
      - alertname: KlammNoController
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: klamm, severity: critical}
            exp_annotations: {summary: The cluster does not have exactly one active controller}
