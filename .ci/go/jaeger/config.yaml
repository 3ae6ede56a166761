# OTLP in and the query API out, all on loopback, and no telemetry of its own. Jaeger is built on
# the Collector, so a second receiver stands for a Collector that passes metrics to Prometheus.
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
    metrics:
      receivers: [otlp/collector]
      exporters: [otlphttp/metrics]
  telemetry:
    metrics:
      level: none

extensions:
  jaeger_storage:
    backends:
      memory:
        memory:
          max_traces: 100000
  jaeger_query:
    enable_tracing: false
    storage:
      traces: memory
    http:
      endpoint: ${env:JAEGER_QUERY}
    grpc:
      endpoint: ${env:JAEGER_QUERY_GRPC}

receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:JAEGER_OTLP_HTTP}
      grpc:
        endpoint: ${env:JAEGER_OTLP_GRPC}
  otlp/collector:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC}

exporters:
  otlphttp/metrics:
    endpoint: http://${env:PROMETHEUS}/api/v1/otlp
  jaeger_storage_exporter:
    trace_storage: memory
