# Run with: promtool test rules alerts.test.yml
rule_files:
  - alerts.yml

tests:
  - name: a pool that goes through probation and back makes one alert, which then ends
    input_series:
      - series: dagwarden_pool_state{dag="12", pool="A", state="excluded"}
        values: _ 1 stale _ 1 stale
      - series: dagwarden_pool_state{dag="12", pool="B", state="probation"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 0m, alertname: DagwardenPoolExcluded}
      - eval_time: 3m
        alertname: DagwardenPoolExcluded
        exp_alerts:
          - exp_labels: {severity: warning, dag: "12", pool: A, state: excluded}
            exp_annotations:
              summary: DAG 12 has excluded the pool A.
              remedy: "`dagwarden explain` gives the evidence for a ticket to the site."
      - {eval_time: 12m, alertname: DagwardenPoolExcluded}

  - name: failing everywhere must last
    input_series:
      - series: dagwarden_failing_everywhere{dag="12"}
        values: 0 1x5
      - series: dagwarden_failing_everywhere{dag="13"}
        values: 0 0 0 0 1 0
    alert_rule_test:
      - eval_time: 4m
        alertname: DagwardenFailingEverywhere
        exp_alerts:
          - exp_labels: {severity: warning, dag: "12"}
            exp_annotations:
              summary: The jobs of DAG 12 fail on every pool.
              remedy: No pool is to blame. Look at the jobs' error files.

  - name: a busy service, a short outage and an outage with no DAG are no stall
    input_series:
      - series: dagwarden_dags{instance="busy", phase="running"}
        values: 1x10
      - series: dagwarden_backlog_records{instance="busy"}
        values: 9 5 8 3 9 4 7 2 8 3 9
      - series: dagwarden_beat_age_seconds{instance="busy"}
        values: 20x10
      - series: dagwarden_redis_up{instance="busy"}
        values: 1x8 0 0
      - series: dagwarden_dags{instance="idle", phase="running"}
        values: 1 0 stale
      - series: up{instance="idle"}
        values: 1 1 0x8
    alert_rule_test:
      - {eval_time: 10m, alertname: DagwardenProtectionStalled}

  - name: each way to stall is named
    input_series:
      - series: dagwarden_dags{instance="a", phase="running"}
        values: 1 stale
      - series: up{instance="a"}
        values: 1 0x20
      - series: dagwarden_dags{instance="b", phase="running"}
        values: 1x20
      - series: dagwarden_redis_up{instance="b"}
        values: 1 0x20
      - series: dagwarden_dags{instance="c", phase="running"}
        values: 1x20
      - series: dagwarden_following{instance="c"}
        values: 1 0x20
      - series: dagwarden_dags{instance="d", phase="running"}
        values: 1x20
      - series: dagwarden_beat_age_seconds{instance="d"}
        values: 0+60x20
      - series: dagwarden_dags{instance="e", phase="running"}
        values: 1x20
      - series: dagwarden_backlog_records{instance="e"}
        values: 0+5x20
      - series: dagwarden_dags{instance="f", phase="running"}
        values: 1x20
      - series: dagwarden_push_failing{instance="f", dag="12"}
        values: 0 1x20
      - series: dagwarden_dags{instance="g", phase="running"}
        values: 1x20
      - series: dagwarden_read_failing{instance="g", dag="12"}
        values: 0 1x20
    alert_rule_test:
      - eval_time: 15m
        alertname: DagwardenProtectionStalled
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, cause: the exporter does not answer}
            exp_annotations:
              summary: "DAGs behind a run unprotected: the exporter does not answer."
              remedy: Run `dagwarden doctor` as that user.
          - exp_labels: {severity: critical, instance: b, cause: Redis is down}
            exp_annotations:
              summary: "DAGs behind b run unprotected: Redis is down."
              remedy: Run `dagwarden doctor` as that user.
          - exp_labels: {severity: critical, instance: c, cause: logs are not read}
            exp_annotations:
              summary: "DAGs behind c run unprotected: logs are not read."
              remedy: Run `dagwarden doctor` as that user.
          - exp_labels: {severity: critical, instance: d, cause: beat is late}
            exp_annotations:
              summary: "DAGs behind d run unprotected: beat is late."
              remedy: Run `dagwarden doctor` as that user.
          - exp_labels: {severity: critical, instance: e, cause: records are not counted}
            exp_annotations:
              summary: "DAGs behind e run unprotected: records are not counted."
              remedy: Run `dagwarden doctor` as that user.
          - exp_labels: {severity: critical, instance: f, dag: "12", cause: pushes fail}
            exp_annotations:
              summary: "DAGs behind f run unprotected: pushes fail."
              remedy: Run `dagwarden doctor` as that user.
          - exp_labels: {severity: critical, instance: g, dag: "12", cause: a log is unreadable}
            exp_annotations:
              summary: "DAGs behind g run unprotected: a log is unreadable."
              remedy: Run `dagwarden doctor` as that user.
