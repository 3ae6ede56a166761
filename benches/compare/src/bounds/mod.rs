//! Studies of reading, memory, waits and idle work under heavy use. Each runs against both builds, at its
//! usual size and at larger ones, with a fresh process for each measurement.

mod crowd;
mod guard;
mod idle;
mod open_tasks;
mod reading;
mod routes;
mod scene;
mod study;
mod threads;
mod waits;

use study::{Size, Study};

use crate::builds::Build;

pub const BOUNDS: [Study; 8] = [
    reading::ROUTES,
    reading::PATHS,
    routes::WIDE,
    routes::ARRIVING,
    threads::STUDY,
    open_tasks::STUDY,
    waits::STUDY,
    idle::STUDY,
];

/// The side of the process that measures.
pub fn serve(name: &str, variant: &str, things: u64, calls: u64) {
    let study = BOUNDS.iter().find(|study| study.name == name).unwrap();
    (study.measure)(variant, things, calls);
    // The answer is printed. A plain exit would make one more report, which can take many seconds.
    // SAFETY: this ends the process at once, and nothing is left to write or to clean up.
    unsafe { libc::_exit(0) }
}

/// Prints a table with a column for each size and build.
pub fn print(study: &Study, with_release: bool, usual_size: bool) {
    println!("\n{}: {}\n", study.name, study.about);
    let (mut titles, mut columns, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for size in study.sizes.iter().take(if usual_size { 1 } else { usize::MAX }) {
        let &Size { things, calls } = size;
        let builds = [(Build::Ours, "ours"), (Build::Release, "release")];
        for (build, who) in builds.into_iter().take(if with_release { 2 } else { 1 }) {
            let title = format!("{things} × {calls}, {who}");
            let (things, calls) = (things.to_string(), calls.to_string());
            let measure = |variant: &str| {
                guard::run(build.command().args(["--bound", study.name, variant, &things, &calls]))
            };
            match (study.rows)(&measure, size) {
                Ok(rows) => {
                    titles.push(title);
                    columns.push(rows);
                }
                Err(why) => failures.push(format!("{title}: {why}")),
            }
        }
    }
    if let Some(first) = columns.first() {
        println!("| {} | {} |", study.size_means, titles.join(" | "));
        println!("|---|{}", "--:|".repeat(titles.len()));
        for (at, (label, _)) in first.iter().enumerate() {
            let cells: Vec<_> = columns.iter().map(|rows| rows[at].1.as_str()).collect();
            println!("| {label} | {} |", cells.join(" | "));
        }
    }
    failures.iter().for_each(|failure| println!("\n{failure}"));
}
