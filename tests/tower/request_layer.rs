//! With `RequestLayer`, every request has its true end and outcome.

use axum::Router;
use axum::extract::MatchedPath;
use http_body_util::BodyExt;
use tracing_latency::tower::RequestLayer;

use crate::site::{each_way, ms};

fn layer(routes: Router) -> Router {
    routes.layer(RequestLayer::with_route(MatchedPath::as_str))
}

#[test]
fn a_request_has_its_method_route_and_status() {
    each_way(layer, async |site| {
        for (method, path) in
            [("GET", "/users/7"), ("HEAD", "/users/8"), ("BREW", "/users/9"), ("GET", "/none")]
        {
            let mut visit = site.visit(method, path).await;
            let body = visit.response().await.collect().await.unwrap().to_bytes();
            assert_eq!(body, if path == "/users/7" { "hello" } else { "" });
        }
        let expected = [
            "request{GET /users/{id} 200} ok 2",
            "request{GET 404} ok 0",
            "request{HEAD /users/{id} 200} ok 2",
            "request{_OTHER /users/{id} 405} ok 0",
        ];
        assert_eq!(site.after(4).await, expected);
        assert_eq!(site.recorder.snapshot().get("request").unwrap().scheduled().count(), 4);
    });
}

#[test]
fn the_path_can_stand_for_the_route() {
    each_way(
        |routes| routes.layer(RequestLayer::with_path()),
        async |site| {
            let mut visit = site.visit("GET", "/users/7?token=secret").await;
            visit.response().await.collect().await.unwrap();
            assert_eq!(site.after(1).await, ["request{GET /users/7 200} ok 2"]);
        },
    );
}

#[test]
fn a_client_that_hangs_up_cancels_its_request_with_or_without_a_child() {
    each_way(layer, async |site| {
        site.give_up_on("/stuck").await;
        site.after(1).await;
        site.give_up_on("/bare").await;
        let expected = [
            "query{/stuck} cancelled 300",
            "request{GET /bare} cancelled 300",
            "request{GET /stuck} cancelled 300",
        ];
        assert_eq!(site.after(2).await, expected);
    });
}

#[test]
fn a_timeout_cancels_the_attempt_and_its_status_fails_the_request() {
    each_way(layer, async |site| {
        assert_eq!(site.visit("GET", "/timeout").await.response().await.status(), 504);
        let expected = [
            "attempt{/timeout} cancelled 0",
            "query{/timeout} cancelled 0",
            "request{GET /timeout 504} failed 0",
        ];
        assert_eq!(site.after(1).await, expected);
    });
}

#[test]
fn a_request_lasts_until_its_streamed_body_ends_breaks_or_is_abandoned() {
    for outcome in ["ok", "failed", "cancelled"] {
        each_way(layer, async |site| {
            let mut visit = site.visit("GET", "/stream").await;
            let (mut body, chunks) = (visit.response().await.into_body(), site.chunks());
            site.clock.advance(ms(40));
            chunks.send(Ok("a")).unwrap();
            assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), "a");
            site.clock.advance(ms(60));
            match outcome {
                "ok" => drop(chunks),
                "failed" => chunks.send(Err(std::io::ErrorKind::Other.into())).unwrap(),
                _ => drop((visit, body)),
            }
            assert_eq!(site.after(1).await, [format!("request{{GET /stream 200}} {outcome} 100")]);
        });
    }
}

#[test]
fn a_body_that_the_server_need_not_read_to_its_end_is_not_cancelled() {
    each_way(layer, async |site| {
        let mut visit = site.visit("GET", "/sized").await;
        let (_body, chunks) = (visit.response().await, site.chunks());
        site.clock.advance(ms(5));
        chunks.send(Ok("ab")).unwrap();
        site.after(1).await;
        site.visit("HEAD", "/stream").await.response().await;
        site.visit("GET", "/unchanged").await.response().await;
        let expected = [
            "request{GET /sized 200} ok 5",
            "request{GET /unchanged 304} ok 0",
            "request{HEAD /stream 200} ok 0",
        ];
        assert_eq!(site.after(3).await, expected);
    });
}

#[test]
fn tasks_that_outlive_a_request_neither_delay_nor_lengthen_it_and_keep_its_route() {
    each_way(layer, async |site| {
        site.visit("GET", "/spawn").await.response().await;
        assert_eq!(site.after(1).await, ["request{GET /spawn 200} ok 3"]);
        assert_eq!(site.recorder.snapshot().get("request").unwrap().in_flight(), 0);
        site.clock.advance(ms(2000));
        site.go_on.notify_waiters();
        while site.after(1).await.len() < 3 {
            tokio::task::yield_now().await;
        }
        let expected =
            ["audit{/spawn} ok 2000", "pooled{/spawn} ok 0", "request{GET /spawn 200} ok 3"];
        assert_eq!(site.after(1).await, expected);
        assert_eq!(site.recorder.snapshot().tree().roots()[0].children().len(), 2);
    });
}
