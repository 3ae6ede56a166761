//! A recorder on a manual clock, set as the thread's subscriber.

use std::sync::LazyLock;
use std::time::Duration;

use tracing::subscriber::Interest;
use tracing::{Dispatch, Metadata, Subscriber};
use tracing_latency::{Builder, Format, Loss, ManualClock, Node, Recorder, Summary};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, registry};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Way {
    Layer,
    Subscriber,
}

pub const WAYS: [Way; 2] = [Way::Layer, Way::Subscriber];

#[derive(Clone)]
pub struct Rig {
    pub way: Way,
    pub recorder: Recorder,
    pub clock: ManualClock,
    pub dispatch: Dispatch,
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The default settings, with reports going nowhere and no deadline that a slow machine could miss.
pub fn builder() -> Builder {
    bypass_call_site_cache();
    Recorder::builder().output("").deadline(Duration::from_secs(600))
}

/// tracing caches interest per call site for the whole process. While it knows of one dispatcher,
/// it asks only the calling thread's, so a test could switch off a call site for another. Two
/// undecided dispatchers that live for ever make it ask the right one at each call.
fn bypass_call_site_cache() {
    struct Undecided;
    impl<S: Subscriber> Layer<S> for Undecided {
        fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
            Interest::sometimes()
        }
    }
    static KEPT: LazyLock<[Dispatch; 2]> =
        LazyLock::new(|| [(); 2].map(|()| registry().with(Undecided).into()));
    LazyLock::force(&KEPT);
}

pub fn each_way(test: impl Fn(&Rig)) {
    each_way_with(builder(), test);
}

pub fn each_way_with(settings: Builder, test: impl Fn(&Rig)) {
    for way in WAYS {
        println!("through the {way:?}");
        let rig = Rig::new(way, settings.clone());
        rig.run(|| test(&rig));
    }
}

impl Rig {
    pub fn new(way: Way, settings: Builder) -> Self {
        let clock = ManualClock::new();
        let recorder = settings.clock(clock.clone()).build().unwrap();
        let dispatch = match way {
            Way::Layer => registry().with(recorder.layer()).into(),
            Way::Subscriber => recorder.dispatch(),
        };
        Self { way, recorder, clock, dispatch }
    }

    pub fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        tracing::dispatcher::with_default(&self.dispatch, work)
    }

    /// Runs `work` on a new thread, and waits until that thread's destructors have run.
    pub fn elsewhere<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        std::thread::scope(|scope| scope.spawn(|| self.run(work)).join().unwrap())
    }

    /// Runs `work` on several threads at once, giving each its number.
    pub fn on_threads(&self, threads: u64, work: impl Fn(u64) + Sync) {
        let work = &work;
        std::thread::scope(|scope| {
            for thread in 0..threads {
                scope.spawn(move || self.run(|| work(thread)));
            }
        });
    }

    pub fn pass(&self, millis: u64) {
        self.clock.advance(ms(millis));
    }

    #[track_caller]
    pub fn get(&self, name: &str) -> Summary {
        self.recorder.snapshot().get(name).expect("the name has calls")
    }

    /// The count of a name's calls, and the sums of their wall and busy times.
    #[track_caller]
    pub fn totals(&self, name: &str) -> (u64, Duration, Duration) {
        let summary = self.get(name);
        (summary.completed(), summary.wall().sum(), summary.busy().sum())
    }

    /// For each name with completed calls, how many succeeded, failed and were cancelled.
    pub fn outcomes(&self) -> Vec<String> {
        let all = self.recorder.snapshot().summaries();
        let lines = all.iter().filter(|name| name.completed() > 0).map(|name| {
            let counts = [name.succeeded(), name.failed(), name.cancelled()].map(|it| it.count());
            format!("{} {}/{}/{}", name.name(), counts[0], counts[1], counts[2])
        });
        let mut lines = Vec::from_iter(lines);
        lines.sort();
        lines
    }

    /// What the stored format has under `key` for a name.
    pub fn stored(&self, name: &str, key: &str) -> serde_json::Value {
        let mut json = Vec::new();
        self.recorder.snapshot().write(Format::Json, &mut json).unwrap();
        let stored: serde_json::Value = serde_json::from_slice(&json).unwrap();
        let mut names = stored["names"].as_array().unwrap().iter();
        names.find(|each| each["name"] == name).unwrap()[key].clone()
    }

    pub fn losses(&self) -> Vec<(Loss, u64)> {
        self.recorder.snapshot().losses().iter().collect()
    }

    /// Every call path, as `outer/inner count`, parents first.
    pub fn paths(&self) -> Vec<String> {
        fn list(above: &str, nodes: &[Node], lines: &mut Vec<String>) {
            for node in nodes {
                lines.push(format!("{above}{} {}", node.name(), node.wall().count()));
                list(&format!("{above}{}/", node.name()), node.children(), lines);
            }
        }
        let (tree, mut lines) = (self.recorder.snapshot().tree(), Vec::new());
        list("", tree.roots(), &mut lines);
        list("(overflow) ", tree.overflow(), &mut lines);
        lines
    }

    /// Every series with completed calls, as `name{field=value} count`.
    pub fn series(&self) -> Vec<String> {
        let all = self.recorder.snapshot().series();
        let lines = all.iter().filter(|series| !series.wall().is_empty()).map(|series| {
            let labels: Vec<_> = series.labels().map(|(k, v)| format!("{k}={v}")).collect();
            format!("{}{{{}}} {}", series.name(), labels.join(","), series.wall().count())
        });
        lines.collect()
    }
}
