//! A service in which one tenant's query is slow.

use std::time::Duration;

use tracing::info_span;
use tracing_latency::{Builder, ManualClock, Recorder, Snapshot};

pub const SLOW_TENANT: u64 = 88;

pub fn with_fields() -> Builder {
    Recorder::builder().fields(["*"])
}

/// A usual request takes 8 ms. The 20 of the slow tenant take from 50 to 69 ms.
pub fn shop(builder: Builder) -> Snapshot {
    let clock = ManualClock::new();
    let recorder = builder.clock(clock.clone()).build().unwrap();
    let pass = |ms| clock.advance(Duration::from_millis(ms));
    tracing::dispatcher::with_default(&recorder.dispatch(), || {
        for call in 0..1000 {
            let tenant = if call % 50 == 7 { SLOW_TENANT } else { call % 40 };
            let _request = info_span!("request", tenant, token = "hunter2").entered();
            info_span!("auth").in_scope(|| pass(1));
            let query_ms = if tenant == SLOW_TENANT { 44 + call / 50 } else { 2 };
            info_span!("query", table = "orders").in_scope(|| pass(query_ms));
            // These two overlap, and neither lies inside the other.
            let price = info_span!("price");
            price.in_scope(|| pass(1));
            let stock = info_span!("stock");
            stock.in_scope(|| pass(1));
            price.in_scope(|| pass(1));
            drop(price);
            stock.in_scope(|| pass(2));
        }
    });
    recorder.snapshot()
}
