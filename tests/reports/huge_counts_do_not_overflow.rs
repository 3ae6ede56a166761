use tracing_latency::{Format, Snapshot};
use unicode_width::UnicodeWidthStr;

use crate::scene::{TEXT_FORMATS, assert_has, assert_lacks, fixture, report, words};

#[test]
fn a_snapshot_that_is_doubled_until_it_saturates_still_reports() {
    let mut snapshot = fixture();
    for doublings in 1..=130 {
        snapshot.merge(&snapshot.clone());
        if doublings == 50 {
            assert_has(&words(&snapshot), "225,179,981,368,524,800");
            assert_has(&words(&snapshot), "of their extra 40ms in db_lookup");
            assert_eq!(Snapshot::from_json(report(&snapshot, Format::Json)).unwrap(), snapshot);
        }
        if ![50, 57, 60, 64, 100, 130].contains(&doublings) {
            continue;
        }
        for format in TEXT_FORMATS {
            let report = report(&snapshot, format);
            assert_lacks(&report, "NaN");
            assert_lacks(&report.replace("infer", ""), "inf");
        }
        assert!(report(&snapshot, Format::Text).lines().all(|line| line.width() <= 100));
        // The format has no room for a count above `i64::MAX`.
        assert_eq!(snapshot.write(Format::Hlog, Vec::new()).is_ok(), doublings == 50);
    }
}
