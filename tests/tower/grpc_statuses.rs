//! A gRPC call fails by its own status, wherever that comes, though its HTTP status is 200.

use std::future::ready;

use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::routing::post;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use tower_service::Service;
use tracing_latency::tower::RequestLayer;

use crate::site::each_way;

async fn answer(Path((place, code)): Path<(String, String)>) -> Response<Body> {
    let response = Response::builder().header("content-type", "application/grpc+proto");
    if place == "headers" {
        return response.header("grpc-status", code).body(Body::empty()).unwrap();
    }
    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), code.parse().unwrap())]);
    // Its length is known, so the last byte is sent before the status is seen.
    let message = Full::from(&[0u8; 5][..]).with_trailers(ready(Some(Ok(trailers))));
    response.body(Body::new(message)).unwrap()
}

#[test]
fn the_codes_that_are_the_servers_fault_fail_a_call_from_headers_or_trailers() {
    each_way(
        |routes| routes,
        async |site| {
            let routes = Router::new().route("/{place}/{code}", post(answer));
            let mut routes = routes.layer(RequestLayer::with_path());
            let codes = (0..=17).map(|code| code.to_string()).chain(["-1".into(), "ok".into()]);
            let mut expected = Vec::new();
            for code in codes {
                let fails = ["2", "4", "12", "13", "14", "15", "17", "-1", "ok"].contains(&&*code);
                for place in ["headers", "trailers"] {
                    let request = Request::post(format!("/{place}/{code}")).body(Body::empty());
                    routes.call(request.unwrap()).await.unwrap().collect().await.unwrap();
                    let outcome = if fails { "failed" } else { "ok" };
                    expected.push(format!("request{{POST /{place}/{code} 200}} {outcome} 0"));
                }
            }
            expected.sort();
            assert_eq!(site.after(40).await, expected);
        },
    );
}

#[test]
fn twenty_calls_that_fail_over_a_connection_are_twenty_failures() {
    each_way(
        |routes| routes,
        async |site| {
            let routes = Router::new().route("/{place}/{code}", post(answer));
            let site = site.serving(routes.layer(RequestLayer::with_path())).await;
            for path in ["/headers/13", "/trailers/14"].repeat(10) {
                site.visit("POST", path).await.response().await.collect().await.unwrap();
            }
            site.after(20).await;
            let requests = site.recorder.snapshot().get("request").unwrap();
            // Over HTTP/1 the server never asks for these trailers.
            let failed = if site.http2 { 20 } else { 10 };
            assert_eq!((requests.failed().count(), requests.cancelled().count()), (failed, 0));
        },
    );
}
