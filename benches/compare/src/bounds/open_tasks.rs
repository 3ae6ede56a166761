//! A burst of tasks that are all open at once, and then end.

use std::time::Duration;

use serde_json::json;
use tracing_latency::ManualClock;

use super::scene::{self, ROUTES, peak_resident_mib, resident_mib};
use super::study::{Measure, Rows, Size, Study, row};
use crate::cases::{install, with_bare_registry, with_layer};

pub const STUDY: Study = Study {
    name: "open-tasks",
    about: "tasks that are all open at once, and then end. Memory is given less that of the same \
            run switched off. Most of it should be given back.",
    size_means: "tasks × finished children",
    sizes: &[Size::new(1_100_000, 4), Size::new(11_000_000, 4)],
    measure,
    rows,
};

const CHILD: Duration = Duration::from_micros(2);

fn rows(measure: Measure, _: &Size) -> Result<Rows, String> {
    let off = measure("off")?;
    let mut rows = vec![row("switched off: peak, not subtracted", off.mib("peak"))];
    // A registry keeps its own memory for each span, which a layer cannot give back.
    for way in ["init()", "layer()", "bare registry"] {
        let answer = measure(way)?;
        let over_off = |key| format!("{:.0} MiB", answer.number(key) - off.number(key));
        rows.push(row(format!("{way}: peak"), over_off("peak")));
        rows.push(row(format!("{way}: after they end"), over_off("after")));
        if way != "bare registry" {
            rows.push(row(format!("{way}: after a snapshot too"), over_off("after_snapshot")));
            rows.push(row(format!("{way}: losses"), answer.text("losses")));
        }
    }
    Ok(rows)
}

fn measure(way: &str, tasks: u64, children: u64) {
    let clock = ManualClock::new();
    let on = matches!(way, "init()" | "layer()");
    let recorder = install(scene::builder(&clock, ROUTES).enabled(on));
    match way {
        "layer()" => with_layer(),
        "bare registry" => with_bare_registry(),
        _ => tracing_latency::init(),
    }
    let child = || tracing::info_span!("child").in_scope(|| clock.advance(CHILD));
    let start_task = |_| {
        let task = tracing::info_span!("task");
        // A task that has had children must also keep what they took.
        task.in_scope(|| (0..children).for_each(|_| child()));
        task
    };
    // The tasks are bare spans in one block, which goes back to the system when it is freed. Boxed
    // futures would stay with the allocator, and hide what the recorder keeps.
    let open: Vec<_> = (0..tasks).map(start_task).collect();
    drop(open);
    let (peak, after) = (peak_resident_mib(), resident_mib());
    let snapshot = recorder.snapshot();
    let after_snapshot = resident_mib();
    let lost: u64 = snapshot.losses().iter().map(|(_, count)| count).sum();
    let counted = scene::calls_counted(&snapshot);
    let spans = tasks * (1 + children);
    assert!(!on || (counted..=counted + lost).contains(&spans), "{counted} counted, {lost} lost");
    let losses = scene::losses(&snapshot);
    let answer =
        json!({ "peak": peak, "after": after, "after_snapshot": after_snapshot, "losses": losses });
    println!("{answer}");
}
