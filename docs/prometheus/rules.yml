# Alerts for tracing-latency's metrics. They work with native histograms and with classic ones.
groups:
  - name: tracing-latency
    rules:
      - record: name:tracing_latency_wall_seconds:p99_5m
        expr: >-
          histogram_quantile(0.99, sum by (job, name) (rate(tracing_latency_wall_seconds[5m])))
          or histogram_quantile(0.99, sum by (job, name, le) (rate(tracing_latency_wall_seconds_bucket[5m])))

      - record: name:tracing_latency_calls:rate5m
        expr: sum by (job, name) (rate(tracing_latency_calls_total[5m]))

      # An event stream lasts as long as its reader stays, so it is neither slow nor stuck.
      - alert: LatencyRose
        expr: >-
          name:tracing_latency_wall_seconds:p99_5m{name!="event_stream"} > 0.01
          and name:tracing_latency_wall_seconds:p99_5m > 3 * name:tracing_latency_wall_seconds:p99_5m offset 1h
          and name:tracing_latency_calls:rate5m > 1
        for: 5m
        annotations:
          summary: "p99 of {{ $labels.name }} is {{ $value | humanizeDuration }}, over three times that of an hour ago"
          description: "Ask the process: tracing-latency why --pid PID --last 5m"

      # Change the name and the bound to your own. Classic histograms need that bound in TRACING_LATENCY_BUCKETS.
      - alert: LatencyObjectiveMissed
        expr: >-
          (
            histogram_fraction(-Inf, 0.3, sum by (job) (rate(tracing_latency_wall_seconds{name="request"}[5m])))
            or sum by (job) (rate(tracing_latency_wall_seconds_bucket{name="request", le="0.3"}[5m]))
              / sum by (job) (rate(tracing_latency_wall_seconds_count{name="request"}[5m]))
          ) < 0.99
        for: 5m
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of requests take 300 ms or less"

      - alert: CallsFail
        expr: >-
          sum by (job, name) (rate(tracing_latency_failures_total[5m])) / name:tracing_latency_calls:rate5m > 0.05
          and name:tracing_latency_calls:rate5m > 1
        for: 5m
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls of {{ $labels.name }} fail"

      # A span that lives long by design, such as a connection's, has a long p99 too. If all calls hang, there is none.
      - alert: CallIsStuck
        expr: >-
          max by (job, name) (tracing_latency_oldest_open_seconds{name!="event_stream"}) > 300
          unless name:tracing_latency_wall_seconds:p99_5m >= 3
        annotations:
          summary: "A call of {{ $labels.name }} has been open for {{ $value | humanizeDuration }}"

      - alert: SamplesAreLost
        expr: sum by (job, kind) (rate(tracing_latency_losses_total[5m])) > 0
        for: 5m
        annotations:
          summary: "tracing-latency counts losses of the kind {{ $labels.kind }}"
