use tracing::field::Empty;
use tracing::{Value, info_span};
use tracing_latency::Loss;

use crate::rig::{Rig, assert_has, markdown, words};

#[test]
fn a_bad_amount_is_counted_and_named_once_and_the_rest_of_the_call_is_kept() {
    let values: [(&dyn Value, &str); 9] = [
        (&-5, r#""-5" is negative"#),
        (&-0.5, r#""-0.5" is negative"#),
        (&i128::MIN, "is negative"),
        (&f64::NAN, r#""NaN" is not finite"#),
        (&f32::INFINITY, r#""inf" is not finite"#),
        (&1e30, "does not fit in 64 bits"),
        (&u128::MAX, "does not fit in 64 bits"),
        (&"many", r#""many" is not a number"#),
        (&true, r#""true" is not a number"#),
    ];
    for (value, problem) in values {
        let rig = Rig::new();
        let snapshot = rig.traced(|| {
            for _ in 0..50 {
                rig.spend(10, info_span!("k", work.elements = 2, work.flops = value));
                let late = info_span!("k", work.elements = 2, work.flops = Empty);
                late.record("work.flops", value);
                rig.spend(10, late);
            }
        });
        assert_eq!(snapshot.losses().get(Loss::BadWork), 100, "{problem}");
        assert_eq!(snapshot.get("k").unwrap().wall().sum().as_nanos(), 1_000);
        let total = &snapshot.throughput()[0].total;
        assert_eq!((total.elements, total.flops_per_second), (200, None));
        for report in [words(&snapshot), markdown(&snapshot)] {
            assert_eq!(
                report.matches("ignored work.flops of k 100 times: ").count(),
                1,
                "{report}"
            );
            assert_has(&report, problem);
        }
    }
}

#[test]
fn a_copy_in_an_unknown_direction_is_timed_and_is_in_no_table_of_work() {
    let rig = Rig::new();
    let snapshot = rig
        .traced(|| rig.spend(10, info_span!("copy", work.transfer = "up\x1b[2J", work.bytes = 8)));
    assert_eq!(snapshot.get("copy").unwrap().completed(), 1);
    assert_eq!((snapshot.throughput(), snapshot.transfers().directions), (vec![], vec![]));
    assert_has(
        &words(&snapshot),
        r#"ignored work.transfer of copy 1 time: "up\u{1b}[2J" is not h2d, d2h or d2d"#,
    );
}

#[test]
fn a_reset_forgets_bad_values() {
    let rig = Rig::new();
    rig.traced(|| rig.spend(10, info_span!("k", work.bytes = -1)));
    rig.recorder.reset();
    assert_has(&words(&rig.traced(|| rig.spend(10, info_span!("k")))), "nothing lost");
    assert!(!markdown(&rig.snapshot()).contains("ignored"));
}
