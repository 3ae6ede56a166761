//! Real libraries' spans, counted by us and by an independent layer.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tracing::span::{Attributes, Id};
use tracing::{Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::rig::{Rig, WAYS, builder};

#[expect(dead_code, reason = "its `main` is for the example")]
#[path = "../../examples/service.rs"]
mod service;

type Counts = BTreeMap<(String, String), u64>;

struct Counting(Arc<Mutex<Counts>>);

impl<S: Subscriber> Layer<S> for Counting {
    fn on_new_span(&self, span: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        let site: &Metadata<'_> = span.metadata();
        *self.0.lock().unwrap().entry((site.target().into(), site.name().into())).or_default() += 1;
    }
}

/// Runs a workload three times, on one thread so that it makes the same spans each time.
fn compare_counts<F: Future>(workload: impl Fn() -> F) -> [Rig; 2] {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.unwrap().block_on(workload());
    };
    let rigs = WAYS.map(|way| Rig::new(way, builder().filter("trace")));
    let expected = Arc::<Mutex<Counts>>::default();
    let counting = tracing_subscriber::registry().with(Counting(expected.clone()));
    tracing::subscriber::with_default(counting, run);
    for rig in &rigs {
        rig.run(run);
        let all = rig.recorder.snapshot().summaries();
        let counts = all.iter().map(|s| ((s.target().into(), s.name().into()), s.completed()));
        assert_eq!(counts.collect::<Counts>(), *expected.lock().unwrap(), "{:?}", rig.way);
        assert!(all.iter().all(|summary| summary.started() == summary.completed()));
        assert_eq!(rig.losses(), []);
    }
    assert_eq!(rigs[0].paths(), rigs[1].paths());
    rigs
}

#[test]
fn every_span_of_h2_is_counted() {
    let [rig, _] = compare_counts(async || {
        let (near, far) = tokio::io::duplex(1 << 16);
        tokio::spawn(async move {
            let mut server = h2::server::handshake(far).await.unwrap();
            while let Some(Ok((_, mut reply))) = server.accept().await {
                reply.send_response(http::Response::new(()), true).unwrap();
            }
        });
        let (mut client, connection) = h2::client::handshake(near).await.unwrap();
        tokio::spawn(connection);
        for _ in 0..200 {
            client = client.ready().await.unwrap();
            let request = http::Request::get("http://localhost/").body(()).unwrap();
            client.send_request(request, true).unwrap().0.await.unwrap();
        }
    });
    assert_eq!([rig.get("Connection").completed(), rig.get("hpack::encode").completed()], [2, 400]);
}

#[test]
fn every_span_of_an_axum_service_is_counted() {
    for rig in compare_counts(async || service::serve(100).await.unwrap()) {
        assert_eq!(rig.paths(), ["request 800", "request/query 792", "request/render 792"]);
        assert_eq!(rig.get("request").failed().count(), 8);
    }
}
