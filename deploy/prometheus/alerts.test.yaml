rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a sound subnet raises nothing, whatever its standby last saw
    interval: 1m
    input_series:
      - { series: 'weft_master{job="a", instance="1"}', values: 1+0x10 }
      - { series: 'weft_master{job="a", instance="2"}', values: 0+0x10 }
      - { series: 'weft_store_reachable{job="a", instance="1"}', values: 1+0x10 }
      - { series: 'weft_foreign_master{job="a", instance="1"}', values: 0+0x10 }
      - { series: 'weft_unreachable_hosts{job="a", instance="2"}', values: 3+0x10 }
      - { series: 'weft_flapping_links{job="a", instance="2"}', values: 3+0x10 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 10m, exp_samples: [] }

  - name: a subnet with only standbys, or with no worker left, has no master
    interval: 1m
    input_series:
      - { series: 'weft_master{job="sound"}', values: 1+0x10 }
      - { series: 'weft_master{job="standby"}', values: 0+0x10 }
      - { series: 'weft_master{job="gone"}', values: 1 1 stale }
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="WeftNoMaster", job="standby"}', value: 1 }
          - { labels: '{alertname="WeftNoMaster", job="gone"}', value: 1 }

  - name: no metrics at all means no master
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="WeftNoMaster"}', value: 1 }

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - { series: 'weft_master{job="a", instance="1"}', values: 1+0x10 }
      - { series: 'weft_store_reachable{job="a", instance="2"}', values: 0+0x10 }
      - { series: 'weft_foreign_master{job="a", instance="1"}', values: 1+0x10 }
      - { series: 'weft_unreachable_hosts{job="a", instance="1"}', values: 3+0x10 }
      - { series: 'weft_flapping_links{job="a", instance="1"}', values: 1+0x10 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="WeftForeignMaster"}', value: 1 }
          - { labels: '{alertname="WeftStoreUnreachable"}', value: 1 }
          - { labels: '{alertname="WeftUnreachableHosts"}', value: 1 }
          - { labels: '{alertname="WeftFlappingLinks"}', value: 1 }

  - name: a failing store is critical on a master or a standby, and one that is unreachable is told once
    interval: 1m
    input_series:
      - { series: 'weft_master{job="a", instance="1"}', values: 1+0x20 }
      - { series: 'weft_master{job="a", instance="2"}', values: 0+0x20 }
      - { series: 'weft_store_reachable{job="a", instance="1"}', values: 1+0x20 }
      - { series: 'weft_store_reachable{job="a", instance="2"}', values: 1+0x20 }
      - { series: 'weft_store_reachable{job="a", instance="3"}', values: 0+0x20 }
      - { series: 'weft_problems{job="a", instance="1", kind="store_unavailable"}', values: 1+0x20 }
      - { series: 'weft_problems{job="a", instance="2", kind="store_unavailable"}', values: 1+0x20 }
      - { series: 'weft_problems{job="a", instance="3", kind="store_unavailable"}', values: 1+0x20 }
    promql_expr_test:
      - expr: count by (alertname, instance, severity) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="WeftStoreFailing", instance="1", severity="critical"}', value: 1 }
          - { labels: '{alertname="WeftStoreFailing", instance="2", severity="critical"}', value: 1 }
          - { labels: '{alertname="WeftStoreUnreachable", instance="3", severity="critical"}', value: 1 }

  - name: a drain and a pause raise nothing, though new hosts stay down
    interval: 1m
    input_series:
      - { series: 'weft_master{job="a", instance="1"}', values: 1+0x20 }
      - { series: 'weft_paused{job="a", instance="1"}', values: 1+0x20 }
      - { series: 'weft_unreachable_hosts{job="a", instance="1"}', values: 3+0x20 }
      - { series: 'weft_problems{job="a", instance="1", kind="drained"}', values: 2+0x20 }
      - { series: 'weft_problems{job="a", instance="1", kind="paused"}', values: 1+0x20 }
      - { series: 'weft_problems{job="a", instance="1", kind="store_unavailable"}', values: 0+0x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 20m, exp_samples: [] }

  - name: any other problem is a warning, from the master or from a standby about itself
    interval: 1m
    input_series:
      - { series: 'weft_master{job="a", instance="1"}', values: 1+0x20 }
      - { series: 'weft_master{job="a", instance="2"}', values: 0+0x20 }
      - { series: 'weft_problems{job="a", instance="1", kind="lost_switch"}', values: 1+0x20 }
      - { series: 'weft_problems{job="a", instance="1", kind="weak_key"}', values: 0+0x20 }
      - { series: 'weft_problems{job="a", instance="2", kind="lost_link"}', values: 1+0x20 }
      - { series: 'weft_problems{job="a", instance="2", kind="worker"}', values: 1+0x20 }
    promql_expr_test:
      - expr: count by (alertname, kind, severity) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="WeftProblem", kind="lost_switch", severity="warning"}', value: 1 }
          - { labels: '{alertname="WeftProblem", kind="worker", severity="warning"}', value: 1 }

  - name: a failing cable, wrong cabling and counters that are not read each raise their own alert alone
    interval: 1m
    input_series:
      - { series: 'weft_master{job="a", instance="1"}', values: 1+0x40 }
      - { series: 'weft_problems{job="a", instance="1", kind="failing_link"}', values: 1+0x40 }
      - { series: 'weft_problems{job="a", instance="1", kind="miscabled"}', values: 2+0x40 }
      - { series: 'weft_reading_age_seconds{job="a", instance="1"}', values: 0+60x40 }
      - { series: 'weft_reading_interval_seconds{job="a", instance="1"}', values: 30+0x40 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="WeftFailingCable"}', value: 1 }
          - { labels: '{alertname="WeftCablingDiffers"}', value: 1 }
          - { labels: '{alertname="WeftCountersStale"}', value: 1 }
