//! A loop or a connection holds back no slow trace, and a rare request is not taken apart.

use std::collections::HashSet;
use std::time::Duration;

use opentelemetry::trace::TraceContextExt;
use opentelemetry_proto::tonic::trace::v1::Span;
use tracing::{error, info_span};
use tracing_latency::{Loss, ManualClock, Recorder, Spans};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::decode::{attribute, hex};
use crate::program::{child, role, run, spans_to, traced, warnings};
use crate::receiver::{Mock, Protocol};
use crate::shipped_spans::{REMOTE_SPAN, REMOTE_TRACE, with_remote_parent};

const OVER_50_MS: Spans = Spans::SlowerThan(Duration::from_millis(50));

struct Program {
    mock: Mock,
    clock: ManualClock,
    recorder: Recorder,
}

impl Program {
    /// Runs `work`, with traces sent every so many milliseconds.
    fn run(rule: Spans, delay: &str, work: impl FnOnce(&Self)) {
        let (mock, clock) = (Mock::start(Protocol::Http), ManualClock::new());
        let settings = spans_to(&mock, rule).otel("OTEL_BSP_SCHEDULE_DELAY", delay);
        let recorder = settings.clock(clock.clone()).build().unwrap();
        let program = Self { mock, clock, recorder };
        traced(&program.recorder, || work(&program));
    }

    fn flushed(rule: Spans, work: impl FnOnce(&Self)) {
        Self::run(rule, "3600000", work);
    }

    /// A job that spends its time in a query. Gives the trace id that it would pass on.
    fn job(&self, micros: u64) -> String {
        let job = info_span!("job").entered();
        info_span!("query").in_scope(|| self.clock.advance(Duration::from_micros(micros)));
        job.context().span().span_context().trace_id().to_string()
    }

    /// Enough for jobs to count as units of work, and their queries as parts of them.
    fn quick_jobs(&self, count: usize) {
        (0..count).for_each(|_| _ = self.job(1));
    }

    fn shipped(&self) -> Vec<Span> {
        self.recorder.flush().unwrap();
        self.mock.spans()
    }
}

/// The traces of `spans`, each of which must be one whole job with a link to what held it.
fn traces_of_jobs(spans: &[Span]) -> HashSet<String> {
    let traces = spans.chunks(2).map(|pair| {
        let [query, job] = pair else { panic!("{spans:?}") };
        assert_eq!([&query.name, &job.name], ["query", "job"]);
        assert_eq!((&query.trace_id, &query.parent_span_id), (&job.trace_id, &job.span_id));
        assert!(job.parent_span_id.is_empty() && job.links[0].trace_id != job.trace_id);
        assert!(attribute(&job.attributes, "tracing_latency.p99_ms").is_some());
        hex(&job.trace_id)
    });
    traces.collect()
}

#[test]
fn ten_slow_jobs_of_an_endless_loop_are_ten_traces() {
    // With 20,000 the loop's trace is full long before the loop has lasted long.
    for quick in [0, 30, 20_000] {
        Program::flushed(OVER_50_MS, |program| {
            let _main = info_span!("main").entered();
            let _loop = info_span!("worker").entered();
            for round in 0..10 {
                program.quick_jobs(if round < 2 { quick } else { quick.min(30) });
                program.job(60_000);
            }
            let spans = program.shipped();
            assert_eq!((spans.len(), traces_of_jobs(&spans).len()), (20, 10), "{quick}");
            assert_eq!(program.shipped().len(), 20, "each is sent once");
            assert_eq!(program.recorder.snapshot().losses().get(Loss::SpanNotHeld), 0);
        });
    }
}

#[test]
fn they_need_no_flush() {
    for (jobs, idle_secs) in [(10, 0), (1, 10)] {
        Program::run(OVER_50_MS, "5", |program| {
            let _loop = info_span!("worker").entered();
            (0..jobs).for_each(|_| _ = program.job(60_000));
            program.clock.advance(Duration::from_secs(idle_secs));
            program.mock.wait_until(|mock| mock.spans().len() == 2 * jobs);
            assert_eq!(traces_of_jobs(&program.mock.spans()).len(), jobs);
        });
    }
}

#[test]
fn a_job_of_an_old_loop_passes_on_the_id_that_it_is_shipped_with() {
    Program::flushed(OVER_50_MS, |program| {
        let worker = info_span!("worker").entered();
        program.quick_jobs(10);
        program.clock.advance(Duration::from_secs(10));
        let passed_on = [60_000, 1, 70_000].map(|micros| program.job(micros));
        let spans = program.shipped();
        assert_eq!(traces_of_jobs(&spans), [0, 2].map(|at| passed_on[at].clone()).into());
        let worker = worker.context().span().span_context().span_id();
        assert_eq!(spans[1].links[0].span_id, worker.to_bytes());
    });
}

#[test]
fn a_failed_job_is_kept_too() {
    Program::flushed(OVER_50_MS, |program| {
        let _loop = info_span!("worker").entered();
        program.quick_jobs(5);
        info_span!("job").in_scope(|| (drop(info_span!("query")), error!("broken")));
        assert_eq!(traces_of_jobs(&program.shipped()).len(), 1);
    });
}

#[test]
fn a_slow_job_of_an_ordinary_connection_is_shipped_when_that_ends() {
    Program::flushed(Spans::SlowerThan(Duration::from_secs(1)), |program| {
        let connection = || {
            let _connection = info_span!("connection").entered();
            (0..10).for_each(|_| _ = program.job(30_000));
            info_span!("job").in_scope(|| (drop(info_span!("query")), error!("broken")));
        };
        connection();
        let _main = info_span!("main").entered();
        connection();
        assert_eq!(traces_of_jobs(&program.shipped()).len(), 2);
    });
}

#[test]
fn a_rare_request_with_many_queries_stays_one_whole_trace() {
    Program::flushed(OVER_50_MS, |program| {
        info_span!("request").in_scope(|| (0..200).for_each(|n| _ = program.job(n * 400)));
        let spans = program.shipped();
        assert_eq!(spans.len(), 401);
        assert!(spans.iter().all(|span| span.trace_id == spans[0].trace_id));
    });
}

#[test]
fn so_does_a_common_one_however_long_it_hangs() {
    Program::flushed(OVER_50_MS, |program| {
        let request = || info_span!("request").entered();
        (0..200).for_each(|_| drop((request(), program.job(1))));
        let hanging = request();
        (0..30).for_each(|_| _ = program.job(1_000_000));
        assert_eq!(program.shipped(), []);
        drop(hanging);
        let spans = program.shipped();
        assert_eq!(spans.len(), 61);
        assert!(spans.iter().all(|span| span.trace_id == spans[0].trace_id));
    });
}

#[test]
fn the_jobs_of_a_callers_stream_stay_in_its_trace_and_are_sent_once() {
    Program::flushed(OVER_50_MS, |program| {
        let stream = with_remote_parent(info_span!("stream")).entered();
        program.quick_jobs(10);
        program.clock.advance(Duration::from_secs(10));
        assert_eq!(program.job(60_000), REMOTE_TRACE);
        assert_eq!(program.shipped().len(), 2);
        drop(stream);
        let spans = program.shipped();
        assert_eq!((spans.len(), &spans[1].parent_span_id), (23, &spans[22].span_id));
        assert!(spans.iter().all(|span| hex(&span.trace_id) == REMOTE_TRACE));
    });
}

#[test]
fn a_span_with_a_remote_parent_is_a_root_even_inside_a_request() {
    Program::flushed(OVER_50_MS, |program| {
        let outer = || info_span!("outer").entered();
        (0..200).for_each(|_| drop(outer()));
        let _outer = outer();
        with_remote_parent(info_span!("request")).in_scope(|| program.job(60_000));
        let spans = program.shipped();
        assert_eq!((spans.len(), hex(&spans[2].parent_span_id)), (3, REMOTE_SPAN.to_owned()));
    });
}

#[test]
fn a_request_that_its_caller_did_not_sample_is_shipped_unless_a_sampler_is_set() {
    if role().is_some() {
        tracing_latency::init();
        let header = format!("00-{REMOTE_TRACE}-{REMOTE_SPAN}-00");
        return info_span!("request", traceparent = header).in_scope(|| drop(info_span!("query")));
    }
    for (rule, sampler, count) in [
        ("slow", None, 2),
        ("all", None, 2),
        ("slow", Some(""), 2),
        ("slow", Some("always_on"), 2),
        ("slow", Some("parentbased_always_on"), 0),
        ("all", Some("always_off"), 0),
    ] {
        let mock = Mock::start(Protocol::Http);
        let mut command = child("", mock.variables());
        command.envs(sampler.map(|name| ("OTEL_TRACES_SAMPLER", name)));
        assert_eq!(warnings(&run(command.env("TRACING_LATENCY_SPANS", rule))), [""; 0]);
        assert_eq!(mock.spans().len(), count, "{rule} {sampler:?}");
        assert!(mock.spans().iter().all(|span| hex(&span.trace_id) == REMOTE_TRACE));
    }
}

#[test]
fn quick_requests_of_one_remote_trace_leave_room_for_a_slow_one() {
    Program::flushed(OVER_50_MS, |program| {
        let slow = with_remote_parent(info_span!("slow")).entered();
        for _ in 0..30_000 {
            with_remote_parent(info_span!(parent: None, "quick"))
                .in_scope(|| drop(info_span!("step")));
        }
        info_span!("its own").in_scope(|| program.clock.advance(Duration::from_millis(60)));
        drop(slow);
        assert!(program.shipped().iter().any(|it| it.name == "its own"));
    });
}

#[test]
fn a_slow_job_in_a_short_event_stream_is_shipped() {
    Program::flushed(OVER_50_MS, |program| {
        info_span!(target: "tracing_latency::tower", "event_stream")
            .in_scope(|| program.job(60_000));
        assert_eq!(traces_of_jobs(&program.shipped()).len(), 1);
    });
}

#[test]
fn jobs_are_compared_with_those_that_came_before_them() {
    Program::flushed(OVER_50_MS, |program| {
        let _main = info_span!("main").entered();
        program.quick_jobs(5);
        program.job(60_000);
        program.quick_jobs(30);
        let job = program.shipped().into_iter().find(|it| it.name == "job").unwrap();
        assert_eq!(attribute(&job.attributes, "tracing_latency.calls").unwrap(), "5");
    });
}

#[test]
fn the_slow_log_names_the_trace_in_which_an_early_job_arrives() {
    if role().is_some() {
        tracing_latency::init();
        let _main = info_span!("main").entered();
        info_span!("job").in_scope(|| std::thread::sleep(Duration::from_millis(2)));
        return Recorder::global().flush().unwrap();
    }
    let mock = Mock::start(Protocol::Http);
    let settings = [("TRACING_LATENCY_SPANS", "slow:1ms"), ("TRACING_LATENCY_SLOW", "1ms")];
    let stderr = run(child("", mock.variables()).envs(settings));
    let copy = mock.spans().into_iter().find(|it| it.name == "job" && it.parent_span_id.is_empty());
    let id = format!("trace_id=\"{}\"", hex(&copy.unwrap().trace_id));
    assert!(
        stderr.lines().any(|line| line.contains("name=\"job\"") && line.contains(&id)),
        "{stderr}"
    );
}
