//! What a shape costs untimed, and the least that timing it could cost.

use std::hint::black_box;

use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use super::{Case, Subject, case, tool_on};
use crate::shapes::functions::{empty, span};
use crate::shapes::{Shape, calls, on_two_threads};

pub fn untimed(shape: Shape) -> Case {
    tool_on(shape, "none", "No subscriber", move || Subject::new((shape.start)()))
}

pub fn on(shape: Shape) -> Vec<Case> {
    vec![
        tool_on(shape, "floor", "Reading the counter at open, enter and exit", move || {
            tracing::subscriber::set_global_default(ThreeReads).unwrap();
            Subject::new((shape.start)())
        }),
        tool_on(shape, "registry", "A registry with a layer that does nothing", move || {
            with_bare_registry();
            Subject::new((shape.start)())
        }),
    ]
}

pub fn others() -> Vec<Case> {
    vec![
        case("registry-x2", "A bare registry, on two threads", || {
            with_bare_registry();
            Subject::new(on_two_threads(calls!(span)))
        }),
        case("empty", "No span", || Subject::calling(calls!(empty))),
    ]
}

/// It takes every span and no event, since h2's many TRACE events are not what is compared. The
/// answer is kept at each call site, so the filter costs a span nothing.
pub fn with_bare_registry() {
    tracing_subscriber::registry().with(filter_fn(|site| site.is_span())).init();
}

/// The least that any subscriber could do to know when a span began and was entered.
struct ThreeReads;

impl tracing::Subscriber for ThreeReads {
    fn enabled(&self, site: &Metadata<'_>) -> bool {
        site.is_span()
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        black_box(counter());
        Id::from_u64(1)
    }

    fn enter(&self, _: &Id) {
        black_box(counter());
    }

    fn exit(&self, _: &Id) {
        black_box(counter());
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, _: &Event<'_>) {}
}

#[cfg(target_arch = "x86_64")]
fn counter() -> u64 {
    // SAFETY: every x86-64 CPU has this instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
fn counter() -> u64 {
    let ticks;
    // SAFETY: user code may read the virtual counter, and doing so touches no memory.
    unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
    ticks
}
