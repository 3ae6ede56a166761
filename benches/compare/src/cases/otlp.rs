use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Case, Subject, case, with_layer};
use crate::receiver;
use crate::shapes::calls;
use crate::shapes::functions::span;

pub fn cases() -> Vec<Case> {
    let cases = [
        case("init-otlp", "`init()`, sending metrics", || metrics(tracing_latency::init, true)),
        case("layer-otlp", "`layer()`, sending metrics", || metrics(with_layer, true)),
        case("layer-otlp-hung", "The same, to a receiver that hangs", || {
            metrics(with_layer, false)
        }),
    ];
    cases.map(Case::ours).into()
}

fn metrics(attach: fn(), answers: bool) -> Subject {
    let builder = receiver::builder(answers).output("otlp").deadline(Duration::from_millis(100));
    let recorder = builder.otel("OTEL_METRIC_EXPORT_INTERVAL", "100").install().unwrap();
    attach();
    Subject::calling(calls!(span)).counted(move || {
        // A short run may end before the first export is due.
        if receiver::BYTES.load(Relaxed) == 0 {
            std::thread::sleep(Duration::from_millis(500));
        }
        assert!(receiver::BYTES.load(Relaxed) > 0, "nothing was exported");
        recorder.snapshot().get("span").unwrap().completed()
    })
}
