//! One interface to both versions of the crate, whose types have the same names but are not the same.

use std::time::Duration;

use tracing::{Dispatch, Span};
use tracing_subscriber::{Layer, Registry};

use crate::futures::Boxed;
use crate::program::{Mark, Settings};

#[derive(Debug, Clone, Copy)]
pub enum Clock {
    Manual,
    Counter,
    Os,
}

/// A recorder of either version. Its reports go to stdout, as JSON.
pub trait Recorder: Sync {
    fn layer(&self) -> Box<dyn Layer<Registry> + Send + Sync>;
    fn dispatch(&self) -> Dispatch;
    /// Moves its manual clock.
    fn advance(&self, by: Duration);
    fn scope(&self, name: usize) -> Box<dyn Guard + '_>;
    fn timer(&self, name: usize) -> Box<dyn Guard + Send + '_>;
    fn record(&self, name: &str, time: Duration, mark: Mark);
    fn timed<'a>(&self, span: Span, future: Boxed<'a>) -> Boxed<'a>;
    fn carry<'a>(&self, task: Closure<'a>) -> Closure<'a>;
    /// As JSON.
    fn snapshot(&self) -> String;
    fn flush(&self);
    fn reset(&self);
    fn shutdown(&self);
}

pub type Closure<'a> = Box<dyn FnOnce() + Send + 'a>;

/// A scope or a timer.
pub trait Guard {
    fn mark(&mut self, mark: Mark);
}

/// Makes a recorder of one version.
pub type Version = fn(Settings, Clock) -> Box<dyn Recorder>;

macro_rules! versions {
    ($($function:ident: $version:ident),+) => {$(
        pub fn $function(settings: Settings, clock: Clock) -> Box<dyn Recorder> {
            let manual = $version::ManualClock::new();
            let builder = $version::Recorder::builder()
                // Each version has its own size for a timeline, and would run short of room at another call.
                .max_memory(1 << 30)
                .max_series(settings.max_series)
                .precision(settings.precision)
                .group_by(settings.group_by)
                .inherit(settings.inherit)
                .fields(settings.fields)
                .per_entry("[kept]")
                .output("json:stdout")
                // Long for a busy machine, yet a worker that has panicked is soon found out.
                .deadline(Duration::from_secs(30))
                .clock(match clock {
                    Clock::Manual => manual.clone().into(),
                    Clock::Counter => $version::Clock::Counter,
                    Clock::Os => $version::Clock::Os,
                });
            Box::new($function::Wrapped(builder.build().unwrap(), manual))
        }

        mod $function {
            use $version::{Format, ManualClock, Scope, Timer, Work, scope, timer};

            use super::*;

            pub struct Wrapped(pub $version::Recorder, pub ManualClock);

            impl Recorder for Wrapped {
                fn layer(&self) -> Box<dyn Layer<Registry> + Send + Sync> {
                    Box::new(self.0.layer())
                }

                fn dispatch(&self) -> Dispatch {
                    self.0.dispatch()
                }

                fn advance(&self, by: Duration) {
                    self.1.advance(by);
                }

                fn scope(&self, name: usize) -> Box<dyn Guard + '_> {
                    if name == 0 {
                        scope!(let guard = self.0, "scope");
                        return Box::new(guard);
                    }
                    scope!(let guard = self.0, "inner scope");
                    Box::new(guard)
                }

                fn timer(&self, name: usize) -> Box<dyn Guard + Send + '_> {
                    Box::new(if name == 0 { timer!(self.0, "timer") } else { timer!(self.0, "a") })
                }

                fn record(&self, name: &str, time: Duration, mark: Mark) {
                    if !mark.failed && !mark.cancelled && mark.work.is_none() {
                        return self.0.record(name, time);
                    }
                    let sample = self.0.sample(name, time);
                    let sample = if mark.failed { sample.failed() } else { sample };
                    let sample = if mark.cancelled { sample.cancelled() } else { sample };
                    work(mark).into_iter().fold(sample, |sample, work| sample.work(work)).record();
                }

                fn timed<'a>(&self, span: Span, future: Boxed<'a>) -> Boxed<'a> {
                    Box::pin($version::timed(span, future))
                }

                fn carry<'a>(&self, task: Closure<'a>) -> Closure<'a> {
                    Box::new($version::carry_once(task))
                }

                fn snapshot(&self) -> String {
                    let mut json = Vec::new();
                    self.0.snapshot().write(Format::Json, &mut json).unwrap();
                    String::from_utf8(json).unwrap()
                }

                fn flush(&self) {
                    self.0.flush().unwrap();
                }

                fn reset(&self) {
                    self.0.reset();
                }

                fn shutdown(&self) {
                    self.0.shutdown().unwrap();
                }
            }

            impl Guard for Scope<'_> {
                fn mark(&mut self, mark: Mark) {
                    mark.failed.then(|| self.fail());
                    work(mark).into_iter().for_each(|work| self.work(work));
                }
            }

            impl Guard for Timer<'_> {
                fn mark(&mut self, mark: Mark) {
                    mark.failed.then(|| self.fail());
                    work(mark).into_iter().for_each(|work| self.work(work));
                }
            }

            fn work(mark: Mark) -> Option<Work<'static>> {
                mark.work.map(|(size, on)| Work::new().elements(size).flops(2 * size).backend(on))
            }
        }
    )+};
}

// In one call, so that the scopes and timers of both have the same file and line.
versions!(release: old, today: new);
