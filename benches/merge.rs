//! How the time and the memory of `tracing-latency merge` grow with the number of snapshots.
//!
//! `cargo bench --features cli --bench merge`. [`unix::CASES`] says what the snapshots hold.

#[cfg(not(unix))]
fn main() {
    println!("this benchmark needs wait4, which only Unix has");
}

#[cfg(unix)]
fn main() {
    match std::env::var(unix::TASK) {
        Ok(task) => unix::do_task(&task),
        Err(_) => (0..unix::CASES.len()).for_each(unix::compare),
    }
}

#[cfg(unix)]
mod unix {
    use std::fs::{self, File};
    use std::io::BufWriter;
    use std::path::Path;
    use std::process::Command;
    use std::time::{Duration, Instant};

    use tracing_latency::{Format, ManualClock, Recorder, Snapshot};

    /// Has this program write or check a case's snapshots. A child's peak memory starts from its
    /// parent's, so the process that measures must stay small.
    pub const TASK: &str = "MERGE_BENCH_TASK";
    const ROUNDS: usize = 5;

    pub struct Case {
        title: &'static str,
        /// The numbers of files to merge, smallest first.
        sizes: &'static [u64],
        /// Whether the files are intervals of one process. If not, each is of its own process.
        one_process: bool,
        series_in_a_file: u64,
        /// How many log-normal samples each series has in each file.
        samples: u64,
        /// The name and the route of a series, from its number among those of all files.
        series: fn(u64) -> (u64, Option<u64>),
    }

    const NEW_LABELS: Case = Case {
        title: "a new label in each file",
        sizes: &[500, 5000, 50_000],
        one_process: false,
        series_in_a_file: 1,
        samples: 20,
        series: |number| (0, Some(number)),
    };

    pub const CASES: [Case; 4] = [
        Case {
            title: "the same ten spans in each file",
            sizes: &[100, 1000],
            one_process: false,
            series_in_a_file: 10,
            samples: 1000,
            series: |number| (number % 10, None),
        },
        NEW_LABELS,
        Case { title: "a new name in each file", series: |number| (number, None), ..NEW_LABELS },
        Case {
            title: "a new label in each interval of a process",
            one_process: true,
            ..NEW_LABELS
        },
    ];

    pub fn compare(number: usize) {
        let (case, folder) = (&CASES[number], tempfile::tempdir().unwrap());
        let in_a_child = |task: &str| {
            let mut child = Command::new(std::env::current_exe().unwrap());
            child.current_dir(&folder).env(TASK, format!("{task} {number}"));
            assert!(child.status().unwrap().success());
        };
        in_a_child("fill");
        let mut results = vec![(Duration::MAX, 0.0f64); case.sizes.len()];
        for _ in 0..ROUNDS {
            for (&files, (fastest, most)) in case.sizes.iter().zip(&mut results) {
                let (time, peak) = merge(folder.path(), case, files);
                (*fastest, *most) = (time.min(*fastest), peak.max(*most));
            }
        }
        in_a_child("check");

        println!("{}", case.title);
        for (at, (time, peak)) in results.iter().enumerate() {
            let (files, seconds) = (case.sizes[at], time.as_secs_f64());
            print!("{files:>7} snapshots  {seconds:>7.3} s  {:>6.1} MB", peak / 1e6);
            if let Some((time_before, peak_before)) = results[..at].last() {
                let (time, peak) = (time.div_duration_f64(*time_before), peak / peak_before);
                print!("   {time:>5.1} x the time, {peak:.2} x the memory");
            }
            println!();
        }
    }

    pub fn do_task(task: &str) {
        let (task, number) = task.split_once(' ').unwrap();
        let case = &CASES[number.parse::<usize>().unwrap()];
        if task == "fill" { fill(case) } else { check(case) }
    }

    /// Puts in a folder for each size the files that the smaller sizes lack.
    fn fill(case: &Case) {
        let mut state = 1u64;
        let mut uniform = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            ((state >> 11) + 1) as f64 / 2f64.powi(53)
        };
        let mut file = 0;
        for &size in case.sizes {
            fs::create_dir(size.to_string()).unwrap();
            while file < size {
                let clock = ManualClock::new();
                let builder = Recorder::builder().clock(clock.clone()).group_by(["route"]);
                let recorder = builder.build().unwrap();
                let _default = tracing::dispatcher::set_default(&recorder.dispatch());
                for series in 0..case.series_in_a_file {
                    let (name, route) = (case.series)(file * case.series_in_a_file + series);
                    let name = format!("span {name}");
                    for _ in 0..case.samples {
                        let angle = std::f64::consts::TAU * uniform();
                        let normal = (-2.0 * uniform().ln()).sqrt() * angle.cos();
                        let time = Duration::from_secs_f64(1e-3 * (0.5 * normal).exp());
                        match route {
                            Some(route) => tracing::info_span!("request", route)
                                .in_scope(|| clock.advance(time)),
                            None => recorder.record(&name, time),
                        }
                    }
                }
                let snapshot = recorder.snapshot();
                let snapshot =
                    if case.one_process { as_interval(&snapshot, file) } else { snapshot };
                let out = File::create(format!("{size}/{file}.json")).unwrap();
                snapshot.write(Format::Json, BufWriter::new(out)).unwrap();
                file += 1;
            }
        }
    }

    /// Makes the snapshot pass for an interval, since one real recorder would hit its cap on series.
    fn as_interval(snapshot: &Snapshot, number: u64) -> Snapshot {
        let mut json = serde_json::to_value(snapshot).unwrap();
        json["processes"][0]["id"] = "the only one".into();
        json["processes"][0]["start_unix_us"] = 0.into();
        (json["start_unix_us"], json["end_unix_us"]) = (number.into(), (number + 1).into());
        Snapshot::from_json(json.to_string()).unwrap()
    }

    fn check(case: &Case) {
        for files in case.sizes {
            let all = Snapshot::from_json(fs::read(format!("all-{files}.json")).unwrap()).unwrap();
            let samples: u64 = all.series().iter().map(|series| series.wall().count()).sum();
            assert_eq!(samples, files * case.series_in_a_file * case.samples);
        }
    }

    /// The time and the peak resident bytes of merging the first `files` snapshots.
    fn merge(folder: &Path, case: &Case, files: u64) -> (Duration, f64) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tracing-latency"));
        command.current_dir(folder).args(["merge", "-o", &format!("all-{files}.json")]);
        command.args(case.sizes.iter().filter(|&&size| size <= files).map(u64::to_string));
        let start = Instant::now();
        let pid = command.spawn().map(|child| child.id() as libc::pid_t).unwrap();
        // SAFETY: a zeroed `rusage` is valid, and the pointers are to locals.
        let (status, usage) = unsafe {
            let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
            assert_eq!(libc::wait4(pid, &mut status, 0, &mut usage), pid);
            (status, usage)
        };
        assert_eq!(status, 0);
        let unit = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
        (start.elapsed(), usage.ru_maxrss as f64 * unit)
    }
}
