//! A task that nobody awaits keeps the handler's span open. The request's tail still leads through it.

use axum::Router;
use axum::extract::{MatchedPath, Path, State};
use axum::routing::get;
use http_body_util::BodyExt;
use tracing::{Instrument, info_span, instrument};
use tracing_latency::Format;
use tracing_latency::tower::RequestLayer;

use crate::site::{Site, each_way, ms};

#[instrument(skip_all)]
async fn handler(Path(way): Path<String>, State(site): State<Site>) {
    tokio::spawn(site.go_on.clone().notified_owned().instrument(info_span!("audit")));
    lookup(&way, site).await;
}

#[instrument(skip_all)]
async fn lookup(way: &str, site: Site) {
    match way {
        "quick" => site.clock.advance(ms(3)),
        "slow" => site.clock.advance(ms(300)),
        _ => {
            site.stuck.notify_one();
            std::future::pending().await
        }
    }
}

#[test]
fn whether_the_slow_request_finishes_or_is_abandoned() {
    for is_abandoned in [false, true] {
        each_way(
            |routes| routes,
            async |site| {
                let routes = Router::new().route("/{way}", get(handler)).with_state(site.clone());
                let site =
                    site.serving(routes.layer(RequestLayer::with_route(MatchedPath::as_str)));
                let site = site.await;
                for _ in 0..99 {
                    site.visit("GET", "/quick").await.response().await.collect().await.unwrap();
                }
                match is_abandoned {
                    true => site.give_up_on("/stuck").await,
                    false => drop(site.visit("GET", "/slow").await.response().await),
                }
                site.after(100).await;
                site.clock.advance(ms(400));
                site.go_on.notify_waiters();
                while site.recorder.snapshot().get("handler").unwrap().in_flight() > 0 {
                    tokio::task::yield_now().await;
                }
                let mut table = Vec::new();
                site.recorder.snapshot().write(Format::Text, &mut table).unwrap();
                let table = String::from_utf8(table).unwrap();
                let tail = "of request spend 100% of their extra 297ms in handler > lookup";
                assert!(table.contains(tail), "{table}");
                assert_eq!(table.contains("it was waiting in lookup"), is_abandoned, "{table}");
            },
        );
    }
}
