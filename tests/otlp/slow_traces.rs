//! `slow` ships the whole trace of a slow or failed root, and holds a bounded amount meanwhile.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use opentelemetry::Context;
use opentelemetry::trace::{TraceContextExt, Tracer, TracerProvider};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, Span, SpanData, SpanProcessor};
use tracing::{debug_span, error, info_span};
use tracing_latency::{Loss, ManualClock, Recorder, Spans, scope};
use tracing_subscriber::prelude::*;

use crate::program::{spans_to, traced};
use crate::receiver::{Mock, Protocol};
use crate::shipped_spans::with_remote_parent;

/// Nothing in these tests takes this long, so only failures are kept.
pub const ONLY_FAILED: Spans = Spans::SlowerThan(Duration::from_secs(3600));

#[derive(Debug, Clone, Default)]
pub struct Collected(pub Arc<Mutex<Vec<SpanData>>>);

impl Collected {
    pub fn names(&self) -> Vec<String> {
        self.0.lock().unwrap().iter().map(|span| span.name.to_string()).collect()
    }
}

impl SpanProcessor for Collected {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        self.0.lock().unwrap().push(span);
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}

/// A user's own pipeline with our processor in it, where a test chooses each duration.
struct Pipeline {
    recorder: Recorder,
    tracer: SdkTracer,
    kept: Collected,
}

impl Pipeline {
    fn new(rule: Spans) -> Self {
        Self::on(Recorder::builder().build().unwrap(), rule)
    }

    fn on(recorder: Recorder, rule: Spans) -> Self {
        let kept = Collected::default();
        let processor = recorder.span_processor(rule, kept.clone());
        let tracer = SdkTracerProvider::builder().with_span_processor(processor).build().tracer("");
        Self { recorder, tracer, kept }
    }

    fn start(&self, name: &'static str, parent: &Context) -> Context {
        let builder = self.tracer.span_builder(name).with_start_time(SystemTime::UNIX_EPOCH);
        parent.with_span(builder.start_with_context(&self.tracer, parent))
    }

    fn request(&self, name: &'static str, children: usize, millis: u64) {
        let root = self.start(name, &Context::new());
        (0..children).for_each(|_| end(&self.start("child", &root), 0));
        end(&root, millis);
    }

    fn not_held(&self) -> u64 {
        self.recorder.snapshot().losses().get(Loss::SpanNotHeld)
    }

    fn last_attribute(&self, key: &str) -> f64 {
        let root = self.kept.0.lock().unwrap().last().cloned().unwrap();
        let found = root.attributes.iter().find(|each| each.key.as_str() == key).unwrap();
        found.value.as_str().parse().unwrap()
    }
}

fn end(span: &Context, millis: u64) {
    span.span().end_with_timestamp(SystemTime::UNIX_EPOCH + Duration::from_millis(millis));
}

#[test]
fn a_root_beyond_its_own_names_p99_is_kept_and_says_how_unusual_it_was() {
    let pipeline = Pipeline::new(Spans::Slow);
    for call in 0..1000 {
        pipeline.request("report", 0, 900);
        pipeline.request("search", 0, if call % 10 == 0 { 20 } else { 10 });
    }
    assert_eq!(pipeline.kept.names(), ["report", "search"], "only the first of each");
    pipeline.request("search", 2, 21);
    assert_eq!(pipeline.kept.names()[2..], ["child", "child", "search"]);
    assert!((10.0..10.1).contains(&pipeline.last_attribute("tracing_latency.p50_ms")));
    assert!((20.0..20.2).contains(&pipeline.last_attribute("tracing_latency.p99_ms")));
    assert_eq!(pipeline.not_held(), 0);
}

#[test]
fn children_that_outlive_their_root_share_its_fate() {
    let pipeline = Pipeline::new(Spans::SlowerThan(Duration::from_millis(50)));
    for millis in [50, 51] {
        let root = pipeline.start("root", &Context::new());
        let late = pipeline.start("late", &root);
        end(&root, millis);
        end(&late, 500);
        end(&pipeline.start("later", &root), 500);
    }
    assert_eq!(pipeline.kept.names(), ["root", "late", "later"]);
}

#[test]
fn roots_that_never_end_hold_little_and_starve_nobody() {
    let pipeline = Pipeline::new(Spans::SlowerThan(Duration::from_millis(50)));
    let loops: Vec<_> = (0..24).map(|_| pipeline.start("accept", &Context::new())).collect();
    for accept in &loops {
        (0..15_000).for_each(|_| end(&pipeline.start("child", accept), 0));
    }
    pipeline.request("request", 1000, 60);
    assert_eq!(pipeline.kept.names().len(), 1001);
    assert_eq!(pipeline.not_held(), 0, "a quick child of a loop is no loss");

    let mut held = 0;
    for accept in &loops {
        pipeline.kept.0.lock().unwrap().clear();
        end(accept, 60);
        let shipped = pipeline.kept.names().len() - 1;
        let missing = pipeline.last_attribute("tracing_latency.missing_spans");
        assert_eq!(shipped as f64 + missing, 15_000.0);
        held += shipped;
    }
    assert!(held * size_of::<SpanData>() <= 64 << 20, "{held}");
    assert_eq!(held as u64 + pipeline.not_held(), 360_000);
}

#[test]
fn a_loop_in_a_pipeline_of_ones_own_lets_its_slow_jobs_go_ahead() {
    let clock = ManualClock::new();
    let recorder = Recorder::builder().clock(clock.clone()).build().unwrap();
    let pipeline = Pipeline::on(recorder, Spans::SlowerThan(Duration::from_millis(50)));
    let worker = pipeline.start("worker", &Context::new());
    let job = |millis| {
        let job = pipeline.start("job", &worker);
        end(&pipeline.start("query", &job), millis);
        clock.advance(Duration::from_millis(millis));
        end(&job, millis);
    };
    [60, 1, 9000].into_iter().for_each(job);
    assert_eq!(pipeline.kept.names(), [""; 0], "so far it may be a request");
    [1000, 20, 60].into_iter().for_each(job);
    assert_eq!(pipeline.kept.names(), ["query", "job"].repeat(4));
}

#[test]
fn a_request_that_outgrows_its_room_says_how_many_spans_it_lacks() {
    let mock = Mock::start(Protocol::Http);
    let recorder = spans_to(&mock, ONLY_FAILED).build().unwrap();
    traced(&recorder, || {
        for children in [0; 200].into_iter().chain([30_000]) {
            let _request = info_span!("request").entered();
            (0..children).for_each(|_| drop(info_span!("query")));
            if children > 0 {
                error!("broken");
            }
        }
    });
    recorder.flush().unwrap();
    let (spans, lost) = (mock.spans(), recorder.snapshot().losses().get(Loss::SpanNotHeld));
    let root = &spans.last().unwrap().attributes;
    let missing = crate::decode::attribute(root, "tracing_latency.missing_spans").unwrap();
    assert_eq!((missing, spans.len() as u64 + lost), (lost.to_string(), 30_001));
    assert!(spans.len() > 15_000, "{} small spans fit in 4 MiB", spans.len());
}

#[test]
fn too_many_open_traces_lose_children_but_no_slow_root() {
    let pipeline = Pipeline::new(Spans::SlowerThan(Duration::ZERO));
    let open = |_| {
        let root = pipeline.start("root", &Context::new());
        end(&pipeline.start("child", &root), 0);
        root
    };
    (0..80_000).map(open).collect::<Vec<_>>().iter().for_each(|root| end(root, 1));
    let names = pipeline.kept.names();
    assert_eq!(names.iter().filter(|name| *name == "root").count(), 80_000);
    assert!(pipeline.not_held() > 0);
    assert_eq!(names.len() as u64 + pipeline.not_held(), 160_000);
}

#[test]
fn each_kind_of_failure_keeps_a_fast_trace() {
    struct CleanUp;
    impl Drop for CleanUp {
        fn drop(&mut self) {
            let _span = info_span!(parent: None, "clean_up").entered();
        }
    }
    let mock = Mock::start(Protocol::Http);
    let recorder = spans_to(&mock, ONLY_FAILED).build().unwrap();
    let sees_everything = tracing_subscriber::fmt::layer().with_writer(std::io::sink);
    let stack = tracing_subscriber::registry().with(recorder.layer()).with(sees_everything);
    tracing::subscriber::with_default(stack, || {
        info_span!("fine").in_scope(|| info_span!("handled").in_scope(|| error!("retrying")));
        info_span!("event").in_scope(|| error!("broken"));
        info_span!("deep").in_scope(|| debug_span!("untimed").in_scope(|| error!("broken")));
        drop(info_span!("status", otel.status_code = "ERROR"));
        let panics = || {
            let _guards = (CleanUp, info_span!("panic").entered());
            std::panic::resume_unwind(Box::new(()));
        };
        catch_unwind(AssertUnwindSafe(panics)).unwrap_err();
    });
    recorder.flush().unwrap();

    let mut shipped: Vec<_> = mock.spans().into_iter().map(|span| span.name).collect();
    shipped.sort();
    let mut failed = recorder.snapshot().summaries();
    failed.retain(|each| !each.failed().is_empty() && each.name() != "handled");
    assert_eq!(shipped, failed.iter().map(|each| each.name()).collect::<Vec<_>>());
    assert!(
        ["event", "panic", "status"].iter().all(|name| shipped.iter().any(|each| each == name))
    );
}

#[test]
fn a_fast_request_does_not_take_with_it_the_spans_of_another_in_the_same_trace() {
    let mock = Mock::start(Protocol::Http);
    let recorder = spans_to(&mock, ONLY_FAILED).build().unwrap();
    traced(&recorder, || {
        let failing = with_remote_parent(info_span!("failing"));
        drop(info_span!(parent: &failing, "query"));
        drop(with_remote_parent(info_span!("fast")).entered());
        failing.in_scope(|| error!("broken"));
    });
    recorder.flush().unwrap();
    let names: Vec<_> = mock.spans().into_iter().map(|span| span.name).collect();
    assert_eq!(names, ["query", "fast", "failing"]);
}

#[test]
fn a_slow_trace_carries_the_findings_that_fit_it() {
    let clock = ManualClock::new();
    let recorder = Recorder::builder().clock(clock.clone()).build().unwrap();
    for call in 0..1000 {
        scope!(recorder, "request");
        scope!(recorder, "query");
        clock.advance(Duration::from_millis(if call % 50 == 0 { 90 } else { 2 }));
    }
    let pipeline = Pipeline::on(recorder, Spans::SlowerThan(Duration::from_millis(50)));
    let findings = |child| {
        let root = pipeline.start("request", &Context::new());
        end(&pipeline.start(child, &root), 90);
        end(&root, 92);
        let root = pipeline.kept.0.lock().unwrap().pop().unwrap();
        let mut all = root.attributes.into_iter();
        all.find(|it| it.key.as_str() == "tracing_latency.findings").map(|it| it.value.to_string())
    };
    // They are made on a thread of ours, once a slow trace has asked for them.
    let found = (0..6000).find_map(|_| {
        std::thread::sleep(Duration::from_millis(10));
        findings("query")
    });
    let found = found.unwrap();
    assert!(found.starts_with("child: ") && found.contains(" in query: 90ms"), "{found}");
    assert_eq!(findings("render"), None, "this one is slow for another reason");
}

#[test]
fn our_own_pipeline_ships_them_too() {
    let (mock, clock) = (Mock::start(Protocol::Http), ManualClock::new());
    let recorder = spans_to(&mock, ONLY_FAILED).clock(clock.clone()).build().unwrap();
    traced(&recorder, || {
        for call in 0..200 {
            let wait = async || {
                if call == 199 {
                    std::future::pending().await
                }
            };
            let mut request = Box::pin(tracing_latency::timed(info_span!("request"), wait()));
            _ = request
                .as_mut()
                .poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
            clock.advance(Duration::from_millis(300));
        }
    });
    recorder.flush().unwrap();
    let [root] = &mock.spans()[..] else { panic!("only the cancelled call is shipped") };
    let found = crate::decode::attribute(&root.attributes, "tracing_latency.findings").unwrap();
    assert!(found.starts_with("cancelled: 1 call of request (0.5%) was cancelled"), "{found}");
}
