//! What each page holds.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use super::route::Route;
use crate::analysis::restarts::Restarts;
use crate::report::{self, Options};
use crate::serve::host::Host;
use crate::snapshot::Capture;
use crate::{Format, Snapshot};

pub(super) struct Pages {
    host: Arc<dyn Host>,
    options: Options,
    scrapes: RefCell<Scrapes>,
}

#[derive(Default)]
struct Scrapes {
    /// What native histograms were last made from.
    last: Option<Snapshot>,
    restarts: Restarts,
}

pub(super) fn content_type(route: Route) -> &'static str {
    match route {
        Route::Report { .. } => "text/html; charset=utf-8",
        Route::Snapshot { .. } | Route::Findings { .. } | Route::Calls { .. } => "application/json",
        Route::Metrics { protobuf: false } => "text/plain; version=0.0.4; charset=utf-8",
        Route::Metrics { protobuf: true } => {
            "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited"
        }
    }
}

impl Pages {
    pub(super) fn new(host: Arc<dyn Host>, percentiles: Option<Vec<f64>>) -> Self {
        let options = Options { percentiles, ..Options::default() };
        Self { host, options, scrapes: RefCell::default() }
    }

    pub(super) fn write(
        &self,
        route: Route,
        trace: Option<&Capture>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut write = |format, last, with_past| {
            report::write(&self.snapshot(last, with_past), format, &self.options, out)
        };
        match route {
            Route::Report { last } => write(Format::Html, last, true),
            Route::Snapshot { last, with_past } => write(Format::Json, last, with_past),
            Route::Findings { last } => {
                report::write_findings(&self.snapshot(last, true).findings(), out)
            }
            Route::Metrics { protobuf: false } => write(Format::Prometheus, None, false),
            Route::Metrics { protobuf: true } => {
                let mut scrapes = self.scrapes.borrow_mut();
                let snapshot = scrapes.note(self.snapshot(None, false));
                report::prometheus::write_protobuf(snapshot, &self.options, out)
            }
            Route::Calls { .. } => Ok(serde_json::to_writer(out, &trace)?),
        }
    }

    /// Anybody who can connect gets it, so it has only the values that were asked for by name.
    fn snapshot(&self, last: Option<Duration>, with_past: bool) -> Snapshot {
        let mut snapshot = self.host.snapshot(last, with_past);
        snapshot.keep_only_named_fields();
        snapshot
    }
}

impl Scrapes {
    fn note(&mut self, mut totals: Snapshot) -> (&Snapshot, &Restarts) {
        match self.last.take().filter(|it| it.start_unix_us == totals.start_unix_us) {
            Some(previous) => self.restarts.note(&previous, 0, &totals),
            None => self.restarts = Restarts::default(),
        }
        totals.drop_single_calls();
        (self.last.insert(totals), &self.restarts)
    }
}
