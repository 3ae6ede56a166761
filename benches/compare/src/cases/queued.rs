//! fastrace and hotpath, which queue their samples for a thread of their own. Each has its own
//! attribute, so neither can run a shape whose spans are inside a library, as h2's are.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrace::collector::{Config, Reporter};
use fastrace::prelude::{Span, SpanContext, SpanRecord};

use super::{Case, Subject, tool_on};
use crate::shapes::{Run, Shape, Spent, calls, moving, names, on_one_thread, request};

pub fn on(shape: Shape) -> Vec<Case> {
    let [with_fastrace, with_hotpath]: [fn() -> Run; 2] = match shape.name {
        "span" => [
            || in_thousands(|| (0..1000).for_each(|_| traced())),
            || on_one_thread(calls!(measured)),
        ],
        "names" => {
            [|| in_thousands(names::once_each_with_fastrace), || on_one_thread(names::with_hotpath)]
        }
        "request" => [
            || on_one_thread(calls!(request::with_fastrace)),
            || on_one_thread(calls!(request::with_hotpath)),
        ],
        "moving" => [
            || flushed_often(moving::start(moving::with_fastrace)),
            || moving::start(moving::with_hotpath),
        ],
        _ => return Vec::new(),
    };
    let cases = [
        tool_on(shape, "fastrace", "fastrace 0.7", move || fastrace(with_fastrace)),
        tool_on(shape, "hotpath", "hotpath 0.30", move || hotpath(with_hotpath)),
    ];
    cases.into_iter().map(|case| Case { queued: true, ..case }).collect()
}

#[inline(never)]
#[fastrace::trace]
fn traced() {
    black_box(());
}

#[inline(never)]
#[hotpath::measure]
fn measured() {
    black_box(());
}

/// The name of a root that is there only because fastrace needs one, and is not counted.
const EXTRA_ROOT: &str = "extra root";

fn in_thousands(thousand_calls: fn()) -> Run {
    on_one_thread(move |calls| {
        for _ in 0..calls / 1000 {
            let root = Span::root(EXTRA_ROOT, SpanContext::random());
            let _parent = root.set_local_parent();
            thousand_calls();
        }
    })
}

/// With both cores taken, fastrace's thread would take its time out of the callers', and would let
/// their queues overflow. So the callers stop for it, untimed, before a queue is half full.
fn flushed_often(mut run: Run) -> Run {
    const CALLS: u64 = 2 * moving::CALLS_AT_ONCE;
    Box::new(move |calls, core| {
        let mut spent = Spent::default();
        for _ in 0..calls / CALLS {
            spent.add(run(CALLS, core));
            fastrace::flush();
        }
        spent
    })
}

fn fastrace(start: fn() -> Run) -> Subject {
    static REPORTED: AtomicU64 = AtomicU64::new(0);

    struct Count;
    impl Reporter for Count {
        fn report(&mut self, spans: Vec<SpanRecord>) {
            let counted = spans.iter().filter(|span| span.name != EXTRA_ROOT).count();
            REPORTED.fetch_add(counted as u64, Relaxed);
        }
    }

    fastrace::set_reporter(Count, Config::default());
    Subject::new(start()).settled(fastrace::flush).counted(|| REPORTED.load(Relaxed))
}

fn hotpath(start: fn() -> Run) -> Subject {
    // SAFETY: this process has no other thread yet.
    unsafe { std::env::set_var("HOTPATH_METRICS_SERVER_OFF", "1") };
    let report = tempfile::NamedTempFile::new().unwrap();
    let builder = hotpath::HotpathGuardBuilder::new("main").format(hotpath::Format::Json);
    let guard = builder.functions_limit(0).output_path(report.path()).build();
    Subject::new(start()).settled(wait_for_hotpath).counted(move || {
        drop(guard);
        let json = std::fs::read(report.path()).unwrap();
        let json: serde_json::Value = serde_json::from_slice(&json).unwrap();
        let functions = json["functions_timing"]["data"].as_array().unwrap().iter();
        // The guard itself is listed as a call of `main`.
        let functions = functions.filter(|function| function["name"] != "main");
        functions.map(|function| function["calls"].as_u64().unwrap()).sum()
    })
}

/// hotpath has no flush. Its thread wakes every 50 ms and takes up to 65,536 samples from each
/// caller, which is more than a round makes. The rest of the wait is for it to add them up.
fn wait_for_hotpath() {
    std::thread::sleep(Duration::from_millis(55));
}
