//! A service behind the request layer, which is called with no server in between.

use std::future::ready;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{MatchedPath, Path};
use axum::routing::{any, get, post};
use futures_executor::block_on;
use http::request::Builder;
use http::{HeaderMap, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use tower_service::Service;
use tracing::info_span;
use tracing_latency::ManualClock;
use tracing_latency::tower::RequestLayer;

pub fn request_layer() -> RequestLayer {
    RequestLayer::with_route(MatchedPath::as_str)
}

fn grpc(code: &'static str) -> Response<Body> {
    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), code.parse().unwrap())]);
    let message = Full::from(&[0u8; 5][..]).with_trailers(ready(Some(Ok(trailers))));
    Response::builder().header("content-type", "application/grpc").body(Body::new(message)).unwrap()
}

/// An item takes as many milliseconds as its number, and is answered with the headers of its trace.
pub fn shop(clock: &ManualClock, layer: RequestLayer) -> Router {
    let clock = clock.clone();
    let item = async move |Path(number): Path<u64>| {
        let _query = info_span!("query").entered();
        clock.advance(Duration::from_millis(number));
        (tracing_latency::trace_headers(), "an item")
    };
    let method = async |Path(name): Path<String>| match &*name {
        "Get" => grpc("0"),
        "Find" => grpc("5"),
        "Put" => grpc("14"),
        _ => grpc("12"),
    };
    Router::new()
        .route("/items/{number}", any(item))
        .route("/busy", get(async || StatusCode::SERVICE_UNAVAILABLE))
        .route("/logs", get(async || tracing::error!("no stock")))
        .route("/panics", get(async || -> () { panic!("as planned") }))
        .route("/hangs", get(std::future::pending::<()>))
        .route("/events", get(async || ([("content-type", "text/event-stream")], "data: a\n\n")))
        .route("/shop.Stock/{*method}", post(method))
        .layer(layer)
}

/// Reads the whole response, and gives its headers.
pub fn call(shop: &mut Router, request: Builder) -> HeaderMap {
    let response = block_on(shop.call(request.body(Body::empty()).unwrap())).unwrap();
    let (head, body) = response.into_parts();
    block_on(body.collect()).unwrap();
    head.headers
}

pub fn grpc_call(method: &str) -> Builder {
    http::Request::post(format!("/shop.Stock/{method}")).header("content-type", "application/grpc")
}

/// Calls a handler that panics, and hangs up on one that never answers.
pub fn call_in_vain(shop: &mut Router) {
    let panics = std::panic::AssertUnwindSafe(|| call(shop, http::Request::get("/panics")));
    std::panic::catch_unwind(panics).unwrap_err();
    let hangs = shop.call(http::Request::get("/hangs").body(Body::empty()).unwrap());
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    assert!(std::pin::pin!(hangs).poll(&mut context).is_pending());
}
