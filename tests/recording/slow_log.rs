//! `SLOW` gives each slow root call one line in the log, at a limited rate.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tracing::{error, info_span};
use tracing_latency::{Builder, Recorder, scope};

use crate::rig::{Rig, builder, each_way_with, ms};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn over_50_ms() -> Builder {
    builder().slow(ms(50))
}

/// The lines that a flush writes.
fn lines(rig: &Rig) -> Vec<String> {
    let (log, writer) = (Log::default(), tracing_subscriber::fmt().without_time().with_ansi(false));
    let shared = log.clone();
    let logger = writer.with_writer(move || shared.clone()).finish();
    tracing::subscriber::with_default(logger, || rig.recorder.flush().unwrap());
    let text = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    text.lines().map(str::to_owned).collect()
}

/// Each line as the name of its call, or as how many were left out.
fn summary(rig: &Rig) -> Vec<String> {
    let word = |line: &String| {
        let (_, rest) = line.split_once(" name=\"").or(line.split_once(" left_out=")).unwrap();
        rest.split('"').next().unwrap().to_owned()
    };
    lines(rig).iter().map(word).collect()
}

fn job(rig: &Rig, millis: u64) {
    info_span!("job").in_scope(|| info_span!("query").in_scope(|| rig.clock.advance(ms(millis))));
}

#[test]
fn an_event_stream_gets_no_line_and_its_slow_jobs_do() {
    each_way_with(over_50_ms(), |rig| {
        info_span!(target: "tracing_latency::tower", "event_stream").in_scope(|| job(rig, 80));
        assert_eq!(summary(rig), ["job"]);
    });
}

#[test]
fn a_line_has_the_critical_path_and_only_the_values_that_were_asked_for() {
    each_way_with(over_50_ms().group_by(["route"]).fields(["user", "table"]), |rig| {
        info_span!(target: "shop", "request", route = "/cart", user = 7, token = "secret")
            .in_scope(|| {
                rig.clock.advance(ms(5));
                info_span!("handler").in_scope(|| {
                    (0..3).for_each(|_| {
                        info_span!("query", table = "carts").in_scope(|| rig.clock.advance(ms(200)))
                    });
                    scope!(rig.recorder, "render");
                    rig.clock.advance(ms(20));
                });
                error!("broken");
            });
        let [line] = &lines(rig)[..] else { panic!("{:?}", lines(rig)) };
        let (before, rest) = line.split_once(" ended=").unwrap();
        let (ended, after) = rest.split_once(' ').unwrap();
        assert_eq!(
            before,
            " WARN tracing_latency: slow call of 625ms name=\"request\" target=\"shop\" \
             labels=\"route=/cart\" wall_ns=625000000"
        );
        assert_eq!(ended, "1970-01-01T00:00:00.625Z");
        assert_eq!(
            after,
            "outcome=failed critical_path=\"handler > query 600ms in 3 calls, handler > render 20ms, \
             request 5.0ms\" fields=\"table=carts;user=7\""
        );
    });
}

#[test]
fn a_child_that_was_not_waited_for_is_not_on_the_path() {
    each_way_with(over_50_ms(), |rig| {
        info_span!("request").in_scope(|| {
            let (cache, database) = (info_span!("cache"), info_span!("database"));
            rig.clock.advance(ms(30));
            drop(cache.entered());
            rig.clock.advance(ms(70));
            drop(database.entered());
        });
        assert!(lines(rig)[0].ends_with("critical_path=\"database 100ms\""));
    });
}

#[test]
fn each_call_over_the_limit_gets_one_line_however_many_there_have_been() {
    each_way_with(over_50_ms(), |rig| {
        for round in 1..=1000 {
            [1, 50, 51].into_iter().for_each(|millis| job(rig, millis));
            rig.clock.advance(ms(1000));
            if round % 10 == 0 {
                assert_eq!(summary(rig), ["job"; 10]);
            }
        }
    });
}

#[test]
fn a_loop_or_a_connection_holds_no_line_back() {
    each_way_with(over_50_ms(), |rig| {
        let _main = info_span!("main").entered();
        info_span!("connection").in_scope(|| (0..12).for_each(|at| job(rig, 30 + at / 11 * 30)));
        assert_eq!(summary(rig), ["job", "connection"]);

        let _loop = info_span!("worker").entered();
        (0..10).for_each(|_| _ = [1, 60].map(|millis| job(rig, millis)));
        assert_eq!(summary(rig), ["job"; 10]);
    });
}

#[test]
fn a_storm_is_limited_and_what_is_left_out_is_counted() {
    for is_in_a_loop in [false, true] {
        each_way_with(builder().slow(ms(1)), |rig| {
            let _loop = is_in_a_loop.then(|| info_span!("worker").entered());
            (0..400).for_each(|_| job(rig, 2));
            assert_eq!(summary(rig), [vec!["job"; 20], vec!["380"]].concat());
            rig.clock.advance(ms(3000));
            (0..100).for_each(|_| job(rig, 2));
            assert_eq!(summary(rig), ["job", "job", "job", "97"]);
            assert_eq!(summary(rig), [""; 0]);
        });
    }
}

#[test]
fn a_value_cannot_forge_a_line() {
    each_way_with(over_50_ms().fields(["user"]), |rig| {
        let text = "a\n WARN \u{1b}[2J";
        info_span!("request", user = text, otel.name = text).in_scope(|| rig.clock.advance(ms(60)));
        assert!(matches!(&lines(rig)[..], [only] if !only.contains('\u{1b}')));
    });
}

#[test]
fn it_is_off_by_default_and_refuses_a_limit_that_it_could_not_keep() {
    each_way_with(builder(), |rig| {
        job(rig, 100_000);
        assert_eq!(lines(rig), [""; 0]);
    });
    let error = Recorder::builder().slow(Duration::from_micros(999)).build().unwrap_err();
    assert!(error.to_string().contains("TRACING_LATENCY_SLOW"), "{error}");
}
