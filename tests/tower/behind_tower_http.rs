//! With tower-http's `TraceLayer` and no change to the program, a hang-up is inferred.

use axum::Router;
use axum::extract::MatchedPath;
use http_body_util::BodyExt;
use tower_http::trace::TraceLayer;
use tracing::info_span;
use tracing_latency::tower::RequestLayer;

use crate::site::{each_way, ms};

fn layer(routes: Router) -> Router {
    routes.layer(
        TraceLayer::new_for_http().make_span_with(|_: &http::Request<_>| info_span!("request")),
    )
}

#[test]
fn a_client_that_hangs_up_cancels_a_request_that_awaits_a_span() {
    each_way(layer, async |site| {
        site.give_up_on("/stuck").await;
        assert_eq!(site.after(1).await, ["query{} cancelled 300", "request{} cancelled 300"]);
    });
}

#[test]
fn requests_that_finish_are_not_cancelled() {
    each_way(layer, async |site| {
        for path in ["/users/7", "/timeout", "/none"] {
            site.visit("GET", path).await.response().await.collect().await.unwrap();
        }
        let expected = [
            "attempt{} cancelled 0",
            "query{} cancelled 0",
            "request{} ok 2",
            "request{} failed 0",
        ];
        assert_eq!(site.after(3).await, expected);

        site.visit("GET", "/spawn").await.response().await;
        site.clock.advance(ms(400));
        site.go_on.notify_waiters();
        assert!(site.after(4).await.iter().all(|line| !line.starts_with("request{} cancelled")));
    });
}

#[test]
fn it_agrees_with_our_layer_on_either_side_of_it() {
    let outside: fn(Router) -> Router =
        |routes| layer(routes).layer(RequestLayer::with_route(MatchedPath::as_str));
    let inside =
        |routes: Router| layer(routes.layer(RequestLayer::with_route(MatchedPath::as_str)));
    for layers in [outside, inside] {
        each_way(layers, async |site| {
            site.give_up_on("/stuck").await;
            while site.recorder.snapshot().summaries().iter().any(|name| name.in_flight() > 0) {
                tokio::task::yield_now().await;
            }
            let seen = site.after(1).await;
            assert!(
                seen.len() == 3 && seen.iter().all(|line| line.ends_with("cancelled 300")),
                "{seen:?}"
            );
        });
    }
}
