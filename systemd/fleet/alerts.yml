# Prometheus alert rules for tracedd. They expect the scrape job to be called "tracedd".
groups:
  - name: tracedd
    rules:
      - alert: TraceddDown
        expr: up{job="tracedd"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The flight recorder on {{ $labels.instance }} does not answer."

      - alert: TraceddLosingEvents
        expr: rate(tracedd_lost_events_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Session {{ $labels.session }} on {{ $labels.instance }} keeps losing events."
          description: Raise BufferPerCpu=, or record fewer events.

      - alert: TraceddShortHistory
        expr: tracedd_history_seconds < 35 and tracedd_ring_used_bytes > 0.5 * tracedd_ring_size_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Session {{ $labels.session }} on {{ $labels.instance }} keeps under 35 s."
          description: A trigger saves 35 s by default. Raise Ring=, or record fewer events.

      - alert: TraceddRuleUnserved
        expr: tracedd_rules_unserved > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Session {{ $labels.session }} on {{ $labels.instance }} runs without a rule."
          description: "'tracectl status' gives the reason."

      - alert: TraceddTraceSaved
        expr: increase(tracedd_trigger_saves_total[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: "A rule of session {{ $labels.session }} fired on {{ $labels.instance }}."
          description: "'tracectl --host HOST list' shows the rule and the victim."

      - alert: TraceddFiringsSuppressed
        expr: increase(tracedd_firings_suppressed_total[15m]) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Rules of {{ $labels.session }} on {{ $labels.instance }} fire all the time."
          description: Mend the cause or raise the threshold, or the next incident may not be saved.

      - alert: TraceddTraceNotDelivered
        expr: >-
          increase(tracedd_trigger_saves_failed_total[15m]) > 0
          or increase(tracedd_saves_failed_total[15m]) > 0
          or increase(tracedd_on_save_failed_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A trace on {{ $labels.instance }} was not saved, or its OnSave unit not started."
          description: "'journalctl -u tracedd' gives the reason."

      - alert: NoisyNeighbour
        expr: >-
          rate(tracedd_runq_behind_seconds_total{holder!="idle"}[5m]) > 0.25
          unless on (instance, unit, holder)
          label_replace(tracedd_runq_wait_seconds_count, "holder", "$1", "unit", "(.*)")
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.unit }} on {{ $labels.instance }} waits behind {{ $labels.holder }}."
          description: Its threads spend over a quarter of a second in each second waiting for that unit.

  # A series of stalls begins with its first stall, which increase() would not count. These rules
  # do. Each gives what one minute added, so sum_over_time() of it is a total.
  - name: tracedd-stalls
    interval: 1m
    rules:
      - record: tracedd:stalls:increase1m
        expr: >-
          tracedd_stalls_total - tracedd_stalls_total offset 1m >= 0
          or tracedd_stalls_total and on (job, instance) up offset 1m == 1

      - record: tracedd:stall_seconds:increase1m
        expr: >-
          tracedd_stall_seconds_total - tracedd_stall_seconds_total offset 1m >= 0
          or tracedd_stall_seconds_total and on (job, instance) up offset 1m == 1

      - record: tracedd:container_stall_seconds:increase1m
        expr: >-
          tracedd_container_stall_seconds_total
          - tracedd_container_stall_seconds_total offset 1m >= 0
          or tracedd_container_stall_seconds_total and on (job, instance) up offset 1m == 1

      - alert: ServiceStalls
        expr: sum_over_time(tracedd:stall_seconds:increase1m[15m]) > 10
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.unit }} on {{ $labels.instance }} stalled for {{ $value | humanize }} s
            in 15 minutes ({{ $labels.mechanism }}).
          description: "'tracectl stalls --host HOST --from -15min' names the cause."

      - alert: StallsOnManyHosts
        expr: >-
          count by (mechanism) (
            sum by (mechanism, instance) (sum_over_time(tracedd:stalls:increase1m[3m])) > 0
          ) > scalar(clamp_min(count(up{job="tracedd"}) / 5, 2))
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} hosts stalled at once ({{ $labels.mechanism }})."
          description: Look for what they share, such as a server, a network or a timer's job.

      - alert: TraceddExplainerFails
        expr: increase(tracedd_explainer_failed_total[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "Stalls on {{ $labels.instance }} go unexplained."
          description: "Their rows in 'tracectl stalls' give the reason."

      - alert: TraceddLosingRows
        expr: >-
          increase(tracedd_stall_rows_lost_total{destination="log"}[15m]) > 0
          or increase(tracedd_usage_failed_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "The stall log or the usage log on {{ $labels.instance }} is missing rows."
          description: "'journalctl -u tracedd' gives the reason."
