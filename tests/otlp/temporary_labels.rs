//! A receiver counts no call a second time when a temporary label ends.

use std::time::Duration;

use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use tracing_latency::{Change, ManualClock};

use crate::decode;
use crate::increase::Increase;
use crate::program::metrics_to;
use crate::receiver::{Mock, Protocol};

#[test]
fn each_export_adds_only_new_calls_before_during_and_after_two_changes() {
    for temporality in ["cumulative", "delta"] {
        let (mock, clock) = (Mock::start(Protocol::Http), ManualClock::new());
        let recorder = (metrics_to(&mock).clock(clock.clone()).group_by(["route"]))
            .otel("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", temporality)
            .build()
            .unwrap();
        let export = |users: std::ops::Range<u64>| {
            tracing::dispatcher::with_default(&recorder.dispatch(), || {
                users.for_each(|user| drop(tracing::info_span!("request", route = "/a", user)));
            });
            recorder.flush().unwrap();
        };
        export(0..3);
        for users in [10..15, 20..25] {
            let by_user = Change::new().group_by(["route", "user"]);
            recorder.set(by_user.lasting(Duration::from_secs(2))).unwrap();
            export(users);
            clock.advance(Duration::from_secs(2));
            recorder.last(Duration::ZERO);
            export(0..4);
        }

        for name in ["tracing_latency.wall", "tracing_latency.wall.summary"] {
            // A summary's count is a total in either temporality.
            let is_delta = temporality == "delta" && !name.ends_with("summary");
            let mut increase = Increase::default();
            let added = Vec::from_iter(mock.exports().iter().map(|export| {
                let metrics = decode::metrics(export).filter(|metric| metric.name == name);
                let points = metrics.flat_map(|metric| match metric.data.clone() {
                    Some(Data::ExponentialHistogram(all)) => Vec::from_iter(
                        all.data_points.into_iter().map(|it| (it.attributes, it.count)),
                    ),
                    Some(Data::Summary(all)) => Vec::from_iter(
                        all.data_points.into_iter().map(|it| (it.attributes, it.count)),
                    ),
                    other => panic!("{other:?}"),
                });
                let counts = points.map(|(attributes, count)| (format!("{attributes:?}"), count));
                if is_delta { counts.map(|it| it.1).sum() } else { increase.to(counts) }
            }));
            assert_eq!(added, [3, 5, 4, 5, 4], "{temporality} {name}");
        }
    }
}
