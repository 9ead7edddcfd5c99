groups:
  - name: dagwarden
    rules:
      # The window bridges probation, so that a pool which stays broken makes one alert.
      - alert: DagwardenPoolExcluded
        expr: max_over_time(dagwarden_pool_state{state="excluded"}[5m]) == 1
        labels:
          severity: warning
        annotations:
          summary: "DAG {{ $labels.dag }} has excluded the pool {{ $labels.pool }}."
          remedy: "`dagwarden explain` gives the evidence for a ticket to the site."

      - alert: DagwardenFailingEverywhere
        expr: dagwarden_failing_everywhere == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The jobs of DAG {{ $labels.dag }} fail on every pool."
          remedy: "No pool is to blame. Look at the jobs' error files."

      # Each cause counts only while a DAG runs, or ran when the exporter last answered.
      # `resets` counts a gauge's falls: a backlog that never falls is not being worked off.
      - alert: DagwardenProtectionStalled
        expr: |
          (
               label_replace(up == 0, "cause", "the exporter does not answer", "", "")
            or on (job, instance)
               label_replace(dagwarden_redis_up == 0, "cause", "Redis is down", "", "")
            or on (job, instance)
               label_replace(dagwarden_following == 0, "cause", "logs are not read", "", "")
            or on (job, instance)
               label_replace(dagwarden_beat_age_seconds > 60, "cause", "beat is late", "", "")
            or on (job, instance)
               label_replace(
                 min_over_time(dagwarden_backlog_records[3m]) > 0
                   and resets(dagwarden_backlog_records[3m]) == 0,
                 "cause", "records are not counted", "", "")
            or on (job, instance)
               label_replace(dagwarden_push_failing == 1, "cause", "pushes fail", "", "")
            or on (job, instance)
               label_replace(dagwarden_read_failing == 1, "cause", "a log is unreadable", "", "")
          )
          and on (job, instance) last_over_time(dagwarden_dags{phase="running"}[1d]) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "DAGs behind {{ $labels.instance }} run unprotected: {{ $labels.cause }}."
          remedy: "Run `dagwarden doctor` as that user."
