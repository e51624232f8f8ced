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
