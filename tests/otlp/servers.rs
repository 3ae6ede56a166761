//! The real thing: Jaeger and Prometheus, started by `.ci/servers`.

use std::time::{Duration, Instant};

use serde_json::Value;
use tracing::info_span;
use tracing_latency::Recorder;

use crate::program::{child, role, run, warnings};

fn server(variable: &str) -> String {
    let address = std::env::var(variable).expect("these tests are run by .ci/servers");
    format!("http://{address}")
}

/// The `data` of an answer, once `ready` accepts it.
fn get(url: &str, query: &[(&str, &str)], ready: impl Fn(&Value) -> bool) -> Value {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build();
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        let request = config.new_agent().get(url).query_pairs(query.iter().copied());
        let text = request.call().unwrap().body_mut().read_to_string().unwrap();
        let data = serde_json::from_str::<Value>(&text).unwrap()["data"].take();
        if ready(&data) {
            return data;
        }
        assert!(Instant::now() < deadline, "{url} {query:?}: {text}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn jaeger(path: &str, query: &[(&str, &str)]) -> Vec<Value> {
    let url = format!("{}/api/traces{path}", server("JAEGER_QUERY"));
    get(&url, query, |data| data[0].is_object()).as_array().unwrap().clone()
}

fn prometheus(query: &str) -> f64 {
    let url = format!("{}/api/v1/query", server("PROMETHEUS"));
    let data = get(&url, &[("query", query)], |data| data["result"][0].is_object());
    data["result"][0]["value"][1].as_str().unwrap().parse().unwrap()
}

fn tag<'a>(span: &'a Value, key: &str) -> Option<&'a Value> {
    span["tags"].as_array()?.iter().find(|tag| tag["key"] == key).map(|tag| &tag["value"])
}

/// 1,000 requests, of which number 700 spends 300 ms in its query.
fn serve_requests() {
    for number in 0..1000 {
        let _request = info_span!("request", number).entered();
        drop(info_span!("parse").entered());
        let _handle = info_span!("handle").entered();
        let _query = info_span!("query").entered();
        if number == 700 {
            std::thread::sleep(Duration::from_millis(300));
        }
    }
}

#[test]
#[ignore = "needs Jaeger"]
fn jaeger_has_the_slow_trace_and_next_to_no_fast_ones() {
    if role().is_some() {
        tracing_latency::init();
        serve_requests();
        let snapshot = Recorder::global().snapshot();
        let max = |name| snapshot.get(name).unwrap().wall().max().unwrap().as_micros();
        return eprintln!("{} {}", max("request"), max("query"));
    }
    for (protocol, endpoint, rule, most) in [
        ("http/protobuf", "JAEGER_OTLP_HTTP", "slow", 30),
        ("grpc", "JAEGER_OTLP_GRPC", "slow", 30),
        ("http/protobuf", "JAEGER_OTLP_HTTP", "slow:250ms", 1),
        ("grpc", "JAEGER_OTLP_GRPC", "slow:250ms", 1),
    ] {
        let service = format!("{protocol} {rule}");
        let stderr = run(child("", [("OTEL_EXPORTER_OTLP_ENDPOINT", server(endpoint))]).envs([
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
            ("OTEL_SERVICE_NAME", &service),
            ("TRACING_LATENCY_SPANS", rule),
            ("TRACING_LATENCY_OUTPUT", "otlp"),
        ]));
        assert!(
            matches!(warnings(&stderr)[..], [only] if only.contains("only traces")),
            "{stderr}"
        );

        let slow = jaeger("", &[("service", &service), ("tag", "number:700")]);
        let spans = slow[0]["spans"].as_array().unwrap();
        let named = |name: &str| spans.iter().find(|span| span["operationName"] == name).unwrap();
        assert_eq!(spans.len(), 4);
        for (child, parent) in [("parse", "request"), ("handle", "request"), ("query", "handle")] {
            assert_eq!(named(child)["references"][0]["spanID"], named(parent)["spanID"]);
        }
        for (name, recorded) in ["request", "query"].into_iter().zip(stderr.split_whitespace()) {
            let (shown, recorded) =
                (named(name)["duration"].as_f64().unwrap(), recorded.parse::<f64>());
            assert!(
                shown >= 300_000.0 && (shown / recorded.unwrap() - 1.0).abs() < 0.05,
                "{stderr}"
            );
        }
        let norm = |key| tag(named("request"), key).unwrap().as_f64().unwrap();
        assert!(norm("tracing_latency.p50_ms") <= norm("tracing_latency.p99_ms"));
        assert!(norm("tracing_latency.p99_ms") < 300.0);

        let traces = jaeger("", &[("service", &service), ("limit", "2000")]).len();
        println!("{service}: Jaeger has {traces} of 1,000 traces");
        assert!(traces <= most);
    }
}

/// Serves one request, and says on stderr where.
#[cfg(feature = "tower")]
fn serve_stock() {
    use tracing::Instrument;
    let served = std::sync::Arc::new(tokio::sync::Notify::new());
    let done = served.clone().notified_owned();
    let item = async move || async { served.notify_one() }.instrument(info_span!("query")).await;
    let routes = axum::Router::new().route("/items/{id}", axum::routing::get(item));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        eprintln!("{}", listener.local_addr().unwrap());
        let server = axum::serve(listener, routes.layer(crate::shop::request_layer()));
        let server = server.with_graceful_shutdown(done).into_future();
        tokio::time::timeout(Duration::from_secs(60), server).await.unwrap().unwrap();
    });
}

#[test]
#[cfg(feature = "tower")]
#[ignore = "needs Jaeger"]
fn two_processes_make_one_trace_with_the_right_parents() {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    if let Some(role) = role() {
        tracing_latency::init();
        if role == "stock" {
            return serve_stock();
        }
        let _checkout = info_span!("checkout").entered();
        let _ask = info_span!("ask_stock", otel.kind = "client").entered();
        let mut request = http::Request::get(format!("http://{role}/items/7")).body(()).unwrap();
        request.headers_mut().extend(tracing_latency::trace_headers());
        ureq::Agent::config_builder().proxy(None).build().new_agent().run(request).unwrap();
        return;
    }
    let settings = |service: &str| {
        [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", server("JAEGER_OTLP_HTTP")),
            ("OTEL_SERVICE_NAME", service.to_owned()),
            ("TRACING_LATENCY_SPANS", "slow".to_owned()),
        ]
    };
    let mut stock = child("stock", settings("stock"));
    let mut stock = stock.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stderr = BufReader::new(stock.stderr.take().unwrap()).lines();
    run(&mut child(&stderr.next().unwrap().unwrap(), settings("shop")));
    let rest = Vec::from_iter(stderr.map(Result::unwrap));
    assert!(stock.wait().unwrap().success(), "{rest:?}");

    let url = format!("{}/api/traces", server("JAEGER_QUERY"));
    let traces = get(&url, &[("service", "shop")], |data| data[0]["spans"][3].is_object());
    let [trace] = &traces.as_array().unwrap()[..] else { panic!("{traces}") };
    let spans = trace["spans"].as_array().unwrap();
    let describe = |span: &Value| {
        let parent = spans.iter().find(|it| it["spanID"] == span["references"][0]["spanID"]);
        let parts = [
            Some(&trace["processes"][span["processID"].as_str().unwrap()]["serviceName"]),
            Some(&span["operationName"]),
            tag(span, "span.kind"),
            parent.map(|parent| &parent["operationName"]),
        ];
        parts.map(|part| part.and_then(Value::as_str).unwrap_or("-")).join(", ")
    };
    let mut seen = Vec::from_iter(spans.iter().map(describe));
    seen.sort();
    let expected = [
        "shop, ask_stock, client, checkout",
        "shop, checkout, internal, -",
        "stock, GET /items/{id}, server, ask_stock",
        "stock, query, internal, GET /items/{id}",
    ];
    assert_eq!(seen, expected);
}

#[test]
#[cfg(feature = "tower")]
#[ignore = "needs Prometheus"]
fn prometheus_has_the_histogram_of_requests_under_the_name_that_dashboards_ask_for() {
    use crate::shop::{call, request_layer, shop};
    if role().is_some() {
        tracing_latency::init();
        let mut shop = shop(&tracing_latency::ManualClock::new(), request_layer());
        return (0..3).for_each(|_| _ = call(&mut shop, http::Request::get("/busy")));
    }
    assert_eq!(run(&mut child("", to_prometheus("requests"))), "");
    let labels = r#"job="requests",http_route="/busy",http_response_status_code="503",le="+Inf""#;
    assert_eq!(
        prometheus(&format!("http_server_request_duration_seconds_bucket{{{labels}}}")),
        3.0
    );
}

/// The durations of one process of a fleet, in nanoseconds: flat, with a long tail, or in two peaks.
fn durations(process: u64) -> impl Iterator<Item = u64> {
    (0..10_000 * (process + 1)).map(move |call| match process {
        0 => 1_000_000 + call * 900,
        1 => 4_000_000_000 / (call + 1) + 50_000,
        _ if call % 100 == 0 => 80_000_000 + call * 1000,
        _ => 200_000 + call,
    })
}

fn to_prometheus(service: &str) -> [(&'static str, String); 4] {
    [
        ("TRACING_LATENCY_OUTPUT", "otlp".to_owned()),
        ("OTEL_SERVICE_NAME", service.to_owned()),
        ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", server("PROMETHEUS") + "/api/v1/otlp/v1/metrics"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", server("JAEGER_OTLP_HTTP") + "/v1/traces"),
    ]
}

#[test]
#[ignore = "needs Prometheus"]
fn prometheus_merges_three_processes() {
    if let Some(process) = role() {
        for (call, nanos) in durations(process.parse().unwrap()).enumerate() {
            Recorder::global().record("job", Duration::from_nanos(nanos));
            if call == 5000 {
                Recorder::global().flush().unwrap();
            }
        }
        return;
    }
    for process in ["0", "1", "2"] {
        assert_eq!(run(&mut child(process, to_prometheus("fleet"))), "");
    }
    let mut all: Vec<_> = (0..3).flat_map(durations).collect();
    all.sort_unstable();

    let merged = r#"sum(tracing_latency_wall_seconds{job="fleet"})"#;
    assert_eq!(prometheus(r#"count(tracing_latency_wall_seconds{job="fleet"})"#), 3.0);
    assert_eq!(prometheus(&format!("histogram_count({merged})")), 60_000.0);
    assert_eq!(prometheus(r#"sum(tracing_latency_calls_total{job="fleet"})"#), 60_000.0);
    assert_eq!(
        prometheus(r#"sum(tracing_latency_wall_summary_seconds_count{job="fleet"})"#),
        60_000.0
    );
    let p99 = prometheus(&format!("histogram_quantile(0.99, {merged})"));
    let exact = all[59_399] as f64 / 1e9;
    println!("p99 of the fleet: {p99} s in Prometheus, {exact} s exactly");
    assert!((p99 / exact - 1.0).abs() < 0.02);
}

#[test]
#[ignore = "needs the Collector and Prometheus"]
fn the_collector_passes_on_metrics_that_come_over_grpc() {
    if role().is_some() {
        return durations(0)
            .for_each(|nanos| Recorder::global().record("job", Duration::from_nanos(nanos)));
    }
    let mut command = child("", to_prometheus("collected"));
    command.env("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", server("COLLECTOR_GRPC"));
    command.envs([
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
    ]);
    assert_eq!(run(&mut command), "");

    let totals =
        r#"sum by (name) (last_over_time(tracing_latency_wall_seconds{job="collected"}[1h]))"#;
    assert_eq!(prometheus(&format!("histogram_count({totals})")), 10_000.0);
    let exact = durations(0).nth(9899).unwrap() as f64 / 1e9;
    assert!(
        (prometheus(&format!("histogram_quantile(0.99, {totals})")) / exact - 1.0).abs() < 0.015
    );
}

#[test]
#[ignore = "needs Prometheus"]
fn the_documented_queries_see_through_a_reset() {
    if role().is_some() {
        for calls in [100, 150] {
            Recorder::global().reset();
            (0..calls).for_each(|_| Recorder::global().record("job", Duration::from_millis(7)));
            Recorder::global().flush().unwrap();
        }
        return;
    }
    let aggregation = "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION";
    assert_eq!(run(&mut child("", to_prometheus("reset"))), "");
    assert_eq!(
        run(child("", to_prometheus("explicit")).env(aggregation, "explicit_bucket_histogram")),
        ""
    );

    assert_eq!(prometheus(r#"resets(tracing_latency_wall_seconds{job="reset"}[5m])"#), 1.0);
    let rate = r#"sum by (name) (rate(tracing_latency_wall_seconds{job="reset"}[5m]))"#;
    assert!((prometheus(&format!("histogram_quantile(0.99, {rate})")) / 0.007 - 1.0).abs() < 0.015);
    let rate =
        r#"sum by (name, le) (rate(tracing_latency_wall_seconds_bucket{job="explicit"}[5m]))"#;
    assert!((0.005..=0.01).contains(&prometheus(&format!("histogram_quantile(0.99, {rate})"))));
}

#[test]
#[ignore = "needs Jaeger and Prometheus"]
fn an_exemplar_in_prometheus_names_a_trace_in_jaeger() {
    if role().is_some() {
        tracing_latency::init();
        return serve_requests();
    }
    assert_eq!(run(child("", to_prometheus("linked")).env("TRACING_LATENCY_SPANS", "slow")), "");
    let url = format!("{}/api/v1/query_exemplars", server("PROMETHEUS"));
    let series = r#"tracing_latency_wall_seconds{job="linked",name="request"}"#;
    let data = get(&url, &[("query", series)], |data| data[0].is_object());
    let trace = data[0]["exemplars"][0]["labels"]["trace_id"].as_str().unwrap();

    let spans = jaeger(&format!("/{trace}"), &[])[0]["spans"].as_array().unwrap().clone();
    assert_eq!(spans.iter().find_map(|span| tag(span, "number")).unwrap(), 700);
}
