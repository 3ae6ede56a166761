//! An outgoing request names the nearest span that is shipped as its parent.

use tracing::{debug_span, info_span};
use tracing_latency::{Recorder, Spans, trace_headers};
use tracing_subscriber::prelude::*;

use crate::decode::hex;
use crate::program::{spans_to, traced};
use crate::receiver::{Mock, Protocol};

#[test]
fn even_inside_a_span_that_only_the_log_takes() {
    let mock = Mock::start(Protocol::Http);
    let recorder = spans_to(&mock, Spans::All).build().unwrap();
    let sees_everything = tracing_subscriber::fmt::layer().with_writer(std::io::sink);
    let stack = tracing_subscriber::registry().with(sees_everything).with(recorder.layer());
    let [outside, inside, below] = tracing::subscriber::with_default(stack, || {
        let outside = trace_headers();
        let _checkout = info_span!("checkout").entered();
        [outside, trace_headers(), debug_span!("detail").in_scope(trace_headers)]
    });
    recorder.flush().unwrap();

    let [span] = &mock.spans()[..] else { panic!("{:?}", mock.spans()) };
    let expected = format!("00-{}-{}-01", hex(&span.trace_id), hex(&span.span_id));
    assert_eq!((inside["traceparent"].to_str().unwrap(), inside.len()), (&*expected, 1));
    assert_eq!((below, outside.len()), (inside, 0));
}

#[test]
fn there_is_no_header_unless_spans_are_shipped() {
    let recorder = Recorder::builder().output("").build().unwrap();
    let headers = || info_span!("checkout").in_scope(trace_headers);
    assert!(traced(&recorder, headers).is_empty());
    assert!(tracing::dispatcher::with_default(&recorder.dispatch(), headers).is_empty());
}
