//! An event stream is a call of its own, and its readers are no trouble however long they stay.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::{MatchedPath, Path, State};
use axum::routing::get;
use http::{Request, header};
use http_body_util::BodyExt;
use tower_service::Service;
use tracing::info_span;
use tracing_latency::tower::RequestLayer;
use tracing_latency::{Format, Snapshot};
use tracing_subscriber::prelude::*;

use crate::site::{Site, each_way, ms};

fn layer(routes: Router) -> Router {
    routes.layer(RequestLayer::with_route(MatchedPath::as_str))
}

#[test]
fn a_request_ends_as_its_stream_begins_and_a_reader_who_leaves_cancels_nothing() {
    for ending in ["ends", "breaks", "is left"] {
        each_way(layer, async |site| {
            let mut visit = site.visit("GET", "/events").await;
            let (mut body, chunks) = (visit.response().await.into_body(), site.chunks());
            assert_eq!(site.after(1).await, ["request{GET /events 200} ok 7"]);
            for (wait, chunk) in [(10, ""), (30, "data: a\n\n"), (60, "data: b\n\n")] {
                site.clock.advance(ms(wait));
                chunks.send(Ok(chunk)).unwrap();
                match chunk {
                    "" => tokio::time::sleep(ms(2)).await,
                    _ => {
                        while body.frame().await.unwrap().unwrap().data_ref().unwrap().is_empty() {}
                    }
                }
            }
            let while_open = site.recorder.snapshot();
            let series = while_open.series().into_iter().find(|it| !it.first_byte().is_empty());
            let series = series.unwrap();
            assert_eq!((series.name(), series.labels().count()), ("event_stream", 3));
            assert_eq!((series.first_byte().count(), series.first_byte().sum()), (1, ms(47)));

            match ending {
                "ends" => drop(chunks),
                "breaks" => chunks.send(Err(std::io::ErrorKind::Other.into())).unwrap(),
                _ => drop((visit, body)),
            }
            while site.recorder.snapshot().get("event_stream").unwrap().completed() == 0 {
                tokio::task::yield_now().await;
            }
            let outcome = if ending == "breaks" { "failed" } else { "ok" };
            let stream = format!("event_stream{{GET /events 200}} {outcome} 100");
            assert_eq!(site.after(1).await, [&stream, "request{GET /events 200} ok 7"]);
            let snapshot = site.recorder.snapshot();
            assert_eq!(snapshot.get("event_stream").unwrap().first_byte().count(), 1);
            assert!(written(&snapshot, Format::Text).contains("time to first byte"));
            assert!(written(&snapshot, Format::Prometheus).contains("_first_byte_seconds_sum{"));
        });
    }
}

fn written(snapshot: &Snapshot, format: Format) -> String {
    let mut bytes = Vec::new();
    snapshot.write(format, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_head_request_has_no_stream() {
    each_way(layer, async |site| {
        site.visit("HEAD", "/events").await.response().await;
        assert_eq!(site.after(1).await, ["request{HEAD /events 200} ok 7"]);
        assert!(site.recorder.snapshot().get("event_stream").is_none());
    });
}

async fn item(Path(number): Path<u64>, State(site): State<Site>) {
    info_span!("query").in_scope(|| site.clock.advance(ms(if number % 50 == 7 { 41 } else { 1 })));
}

async fn get_body(routes: &mut Router, path: &str) -> Body {
    routes.call(Request::get(path).body(Body::empty()).unwrap()).await.unwrap().into_body()
}

#[test]
fn readers_hide_no_finding_and_get_none_whether_they_are_few_or_many_and_stay_or_leave() {
    for (readers, stay) in [(30, false), (300, false), (300, true)] {
        each_way(
            |routes| routes,
            async |site| {
                let events =
                    async || ([(header::CONTENT_TYPE, "text/event-stream")], "data: a\n\n");
                let routes = Router::new().route("/{n}", get(item)).route("/events", get(events));
                let (mut routes, mut open) = (layer(routes.with_state(site.clone())), Vec::new());
                for _ in 0..readers {
                    open.push(get_body(&mut routes, "/events").await);
                }
                for number in 0..1000 {
                    drop(get_body(&mut routes, &format!("/{number}")).await);
                    if !stay && open.len() > 5 {
                        open.pop();
                    }
                }
                site.clock.advance(ms(if stay { 120_000 } else { 1000 }));
                open.retain(|_| stay);

                let snapshot = site.recorder.snapshot();
                let [requests, streams] =
                    ["request", "event_stream"].map(|name| snapshot.get(name).unwrap());
                assert_eq!(requests.wall().percentile(99.0), Some(ms(41)));
                assert_eq!(requests.cancelled().count() + streams.cancelled().count(), 0);
                assert_eq!(streams.in_flight() + streams.completed(), readers);
                let findings = snapshot.all_findings();
                assert!(findings.iter().all(|it| it.span() != "event_stream"), "{findings:#?}");
                assert_eq!(findings[0].subject(), Some("query"), "{findings:#?}");
            },
        );
    }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn what_a_stream_logs_keeps_the_fields_of_its_request() {
    each_way(
        |routes| routes,
        async |_| {
            let log = Log::default();
            let writer = log.clone();
            let lines = tracing_subscriber::fmt::layer().with_writer(move || writer.clone());
            let lines = lines.with_ansi(false).without_time().with_target(false);
            let _default =
                tracing::subscriber::set_default(tracing_subscriber::registry().with(lines));
            let events = async || {
                let body = Body::from("data: a\n\n").map_frame(|it| (tracing::info!("sent"), it).1);
                ([(header::CONTENT_TYPE, "text/event-stream")], Body::new(body))
            };
            let mut routes = layer(Router::new().route("/events", get(events)));
            get_body(&mut routes, "/events").await.collect().await.unwrap();
            assert_eq!(
                str::from_utf8(&log.0.lock().unwrap()).unwrap(),
                " INFO event_stream{method=\"GET\" route=\"/events\" status=200}: sent\n"
            );
        },
    );
}
