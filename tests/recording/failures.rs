//! Which calls count as failed.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tracing::field::Empty;
use tracing::{debug_span, error, info_span, instrument, warn};
use tracing_latency::{scope, timer};

use crate::rig::{Rig, each_way, ms};

fn failed<const N: usize>(rig: &Rig, names: [&str; N]) -> [u64; N] {
    names.map(|name| rig.get(name).failed().count())
}

#[test]
fn failed_calls_have_their_own_distribution() {
    #[instrument(skip_all, err)]
    fn fetch(rig: &Rig, works: bool) -> Result<(), &'static str> {
        rig.pass(if works { 40 } else { 1 });
        works.then_some(()).ok_or("refused")
    }
    each_way(|rig| {
        [true, false, true, true].into_iter().for_each(|works| _ = fetch(rig, works));
        let seen = rig.get("fetch");
        assert_eq!((seen.succeeded().sum(), seen.failed().sum()), (ms(120), ms(1)));
        assert_eq!(rig.totals("fetch"), (4, ms(121), ms(121)));
        assert_eq!(seen.success_rate(), Some(0.75));
    });
}

#[test]
fn an_error_event_fails_only_the_nearest_timed_call_and_only_once() {
    each_way(|rig| {
        error!("outside every span");
        info_span!("outer").in_scope(|| {
            warn!("not an error");
            info_span!("span").in_scope(|| {
                error!("one");
                error!("two");
            });
            info_span!("above untimed")
                .in_scope(|| debug_span!("untimed").in_scope(|| error!("no")));
            scope!(rig.recorder, "scope");
            error!("no");
        });
        assert_eq!(failed(rig, ["outer", "span", "above untimed", "scope"]), [0, 1, 1, 1]);
    });
}

#[test]
fn an_error_event_with_an_explicit_parent_fails_that_span() {
    each_way(|rig| {
        let named = info_span!("named");
        rig.elsewhere(|| {
            let _entered = info_span!("entered").entered();
            error!(parent: &named, "no");
            error!(parent: None, "nobody's");
        });
        drop(named);
        assert_eq!(failed(rig, ["named", "entered"]), [1, 0]);
    });
}

#[test]
fn the_last_status_code_decides_in_any_letter_case() {
    each_way(|rig| {
        drop(info_span!("early", otel.status_code = "ERROR"));
        drop(info_span!("debug", otel.status_code = ?"error"));
        drop(info_span!("ok", otel.status_code = "ok"));
        info_span!("late", otel.status_code = Empty).record("otel.status_code", "Error");
        info_span!("retried", otel.status_code = "error").record("otel.status_code", "ok");
        assert_eq!(failed(rig, ["early", "debug", "ok", "late", "retried"]), [1, 1, 0, 1, 0]);
    });
}

#[test]
fn a_status_of_ok_does_not_take_back_an_error_event() {
    each_way(|rig| {
        let span = info_span!("work", otel.status_code = Empty).entered();
        error!("no");
        span.record("otel.status_code", "ok");
        drop(span);
        assert_eq!(failed(rig, ["work"]), [1]);
    });
}

#[test]
fn a_panic_fails_what_it_unwinds_through_but_not_the_clean_up_or_the_catcher() {
    struct CleanUp<'a>(&'a Rig);
    impl Drop for CleanUp<'_> {
        fn drop(&mut self) {
            let _span = info_span!("clean-up").entered();
            let _timer = timer!(self.0.recorder, "clean-up");
            scope!(self.0.recorder, "clean-up");
        }
    }
    each_way(|rig| {
        let catcher = info_span!("catcher").entered();
        let result = catch_unwind(AssertUnwindSafe(|| {
            let _span = info_span!("span").entered();
            let _timer = timer!(rig.recorder, "timer");
            scope!(rig.recorder, "scope");
            let _clean_up = CleanUp(rig);
            rig.pass(3);
            panic!("on purpose");
        }));
        assert!(result.is_err());
        drop(catcher);
        assert_eq!(failed(rig, ["span", "timer", "scope", "clean-up", "catcher"]), [1, 1, 1, 0, 0]);
        assert_eq!(rig.totals("span"), (1, ms(3), ms(3)));
        assert_eq!((rig.get("clean-up").completed(), rig.losses()), (3, vec![]));
    });
}

#[test]
fn guards_and_samples_can_be_marked_as_failed() {
    each_way(|rig| {
        for fails in [true, false] {
            scope!(let scope = rig.recorder, "scope");
            let mut timer = timer!(rig.recorder, "timer");
            if fails {
                scope.fail();
                timer.fail();
            }
        }
        rig.recorder.sample("sample", ms(1)).failed().record();
        assert_eq!(failed(rig, ["scope", "timer", "sample"]), [1, 1, 1]);
    });
}

#[test]
fn an_err_at_a_lower_level_fails_its_span_and_a_warning_of_the_programs_does_not() {
    #[tracing::instrument(err(level = "warn"))]
    fn parse(text: &str) -> Result<u8, std::num::ParseIntError> {
        tracing::warn!(error = "retrying");
        text.parse()
    }
    #[tracing::instrument(level = "debug", err(level = "info"))]
    fn untimed() -> Result<(), &'static str> {
        Err("no")
    }
    each_way(|rig| {
        let _outer = tracing::info_span!("outer").entered();
        assert_eq!(["1", "x", ""].map(|text| parse(text).is_ok()), [true, false, false]);
        assert!(untimed().is_err());
        drop(_outer);
        assert_eq!(rig.outcomes(), ["outer 1/0/0", "parse 1/2/0"]);
    });
}
