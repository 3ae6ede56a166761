//! A service on tokio, in which one request in thirty does something slow.

use std::future::Future;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tracing::{Instrument, info_span};
use tracing_latency::{Builder, Finding, Recorder, Snapshot, Stacks};

use crate::culprits::innocent_check;

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Service {
    pub recorder: Recorder,
}

pub fn with_stacks(stacks: Stacks) -> Builder {
    Recorder::builder().stacks(stacks)
}

pub fn record(settings: Builder) -> Recorder {
    let recorder = settings.build().unwrap();
    tracing::dispatcher::set_global_default(recorder.dispatch()).unwrap();
    recorder
}

impl Service {
    pub fn start<F: Future<Output = ()> + Send>(
        settings: Builder,
        slow: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        Self::on_workers(2, settings, slow)
    }

    pub fn on_workers<F: Future<Output = ()> + Send>(
        count: usize,
        settings: Builder,
        slow: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        let recorder = record(settings);
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(count).enable_time().build().unwrap();
        let (slow, requests) = (Arc::new(slow), Arc::new(AtomicU64::new(0)));
        let workers = runtime.handle().clone();
        std::thread::spawn(move || {
            loop {
                let (slow, is_slow) = (slow.clone(), requests.fetch_add(1, Relaxed) % 30 == 29);
                let handler = async move {
                    innocent_check();
                    tokio::time::sleep(Duration::from_millis(1)).await;
                    if is_slow {
                        slow().await;
                    }
                };
                let handler = async { handler.instrument(info_span!("handler")).await };
                workers.spawn(tracing_latency::timed(info_span!("request"), handler));
                std::thread::sleep(Duration::from_millis(4));
            }
        });
        std::mem::forget(runtime);
        Self { recorder }
    }

    /// Gives the first finding of one of these kinds whose text has all these words.
    #[track_caller]
    pub fn until_told(&self, kinds: &[&str], words: &[&str]) -> Finding {
        let is_it = |it: &Finding| {
            kinds.contains(&it.kind().as_str()) && words.iter().all(|word| it.text().contains(word))
        };
        let found = self.until(|snapshot| snapshot.findings().into_iter().find(is_it));
        eprintln!("{}", found.text());
        found
    }

    /// Each snapshot has been through JSON, and none may blame the innocent function.
    #[track_caller]
    pub fn until<T>(&self, find: impl Fn(Snapshot) -> Option<T>) -> T {
        let began = Instant::now();
        loop {
            std::thread::sleep(Duration::from_millis(300));
            let taken = self.recorder.snapshot();
            let snapshot = Snapshot::from_json(serde_json::to_vec(&taken).unwrap()).unwrap();
            let findings = snapshot.findings();
            assert_eq!(findings, taken.findings());
            assert!(findings.iter().all(|it| !it.text().contains("innocent")), "{findings:#?}");
            if let Some(found) = find(snapshot) {
                return found;
            }
            assert!(began.elapsed() < PATIENCE, "{:?}: {findings:#?}", counts(&taken));
        }
    }
}

/// How many stacks were taken, and how many dropped.
pub fn counts(snapshot: &Snapshot) -> [u64; 2] {
    let json = serde_json::to_value(snapshot).unwrap();
    ["taken", "dropped"].map(|count| json["stacks"][count].as_u64().unwrap_or(0))
}
