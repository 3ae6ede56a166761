//! No request is larger than receivers accept.

use std::time::Duration;

use tracing::info_span;
use tracing_latency::{Loss, Spans};

use crate::decode::{attribute, histograms};
use crate::program::{metrics_to, spans_to, traced};
use crate::receiver::{Mock, Protocol, protocols};

fn assert_split(mock: &Mock) {
    let sizes = mock.calls(|call| call.body.len());
    assert!(sizes.len() > 1 && sizes.iter().all(|&size| size <= 1 << 20), "{sizes:?}");
}

#[test]
fn a_huge_field_is_cut_and_every_span_is_received_or_counted() {
    for protocol in protocols() {
        let mock = Mock::start(protocol);
        let recorder = spans_to(&mock, Spans::All).build().unwrap();
        traced(&recorder, || {
            drop(info_span!("huge", text = "é".repeat(2_500_000)));
            (1..42_000).for_each(|_| drop(info_span!("small")));
        });
        mock.wait_until(|_| recorder.flush().is_ok());

        let (spans, snapshot) = (mock.spans(), recorder.snapshot());
        assert_eq!(spans.len() as u64 + snapshot.losses().get(Loss::SpanNotSent), 42_000);
        let text = attribute(&spans[0].attributes, "text").unwrap();
        assert!(text.ends_with("éé…") && (16_000..=16_384).contains(&text.len()));
        assert_eq!(snapshot.losses().get(Loss::SpanTextCut), 1);
        assert_split(&mock);
    }
}

#[test]
fn a_span_with_many_long_events_fits_in_one_request() {
    let mock = Mock::start(Protocol::Http);
    let recorder = spans_to(&mock, Spans::All).build().unwrap();
    let text = "x".repeat(50_000);
    traced(&recorder, || {
        let _span = info_span!("noisy").entered();
        (0..120).for_each(|_| tracing::error!(detail = text, "{text}"));
    });
    recorder.flush().unwrap();
    assert_eq!(mock.spans()[0].events.len(), 120);
    assert!(mock.calls(|call| call.body.len())[0] < 1 << 20);
}

#[test]
fn many_series_are_spread_over_several_requests() {
    let mock = Mock::start(Protocol::Http);
    let recorder = metrics_to(&mock).build().unwrap();
    for name in 0..1000 {
        recorder.record(&name.to_string(), Duration::from_nanos(1));
        recorder.record(&name.to_string(), Duration::from_secs(3600));
    }
    recorder.shutdown().unwrap();
    let points = mock.exports().into_iter().flat_map(|export| histograms(&export, "wall"));
    assert_eq!(points.map(|point| point.count).collect::<Vec<_>>(), [2; 1000]);
    assert_split(&mock);
}
