//! Exporting makes no telemetry about itself.

use tracing::info_span;
use tracing_latency::Recorder;
use tracing_subscriber::prelude::*;

use crate::program::{child, role, run};
use crate::receiver::{Mock, protocols};

#[test]
fn with_everything_timed_one_span_stays_one_span() {
    if let Some(role) = role() {
        match &*role {
            "layer" => tracing_subscriber::registry().with(tracing_latency::layer()).init(),
            _ => tracing_latency::init(),
        }
        drop(info_span!("only").entered());
        (0..5).for_each(|_| Recorder::global().flush().unwrap());
        let snapshot = Recorder::global().snapshot();
        let names: Vec<_> =
            snapshot.summaries().iter().map(|each| each.name().to_owned()).collect();
        assert_eq!(names, ["only"]);
        return assert!(snapshot.losses().is_empty(), "{:?}", snapshot.losses());
    }
    for protocol in protocols() {
        for (role, spans, shipped) in [("layer", "all", 1), ("init", "all", 1), ("init", "off", 0)]
        {
            let mock = Mock::start(protocol);
            run(child(role, mock.variables()).envs([
                ("TRACING_LATENCY_FILTER", "trace"),
                ("TRACING_LATENCY_OUTPUT", "otlp"),
                ("TRACING_LATENCY_SPANS", spans),
            ]));
            assert_eq!((mock.spans().len(), mock.exports().len()), (shipped, 6));
        }
    }
}
