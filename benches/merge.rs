//! How the time and the memory of `tracing-latency merge` grow from 100 snapshots to 1,000.
//!
//! `cargo bench --features cli --bench merge`. Each snapshot is of its own process, with ten spans
//! of 1,000 log-normal samples.

#[cfg(not(unix))]
fn main() {
    println!("this benchmark needs wait4, which only Unix has");
}

#[cfg(unix)]
fn main() {
    match std::env::var_os(unix::FILL) {
        Some(folder) => unix::fill(folder.as_ref()),
        None => unix::compare(),
    }
}

#[cfg(unix)]
mod unix {
    use std::fs::File;
    use std::io::BufWriter;
    use std::path::Path;
    use std::process::Command;
    use std::time::{Duration, Instant};

    use tracing_latency::{Format, Recorder, Snapshot};

    /// Has this program write the snapshots. A child's peak memory starts from its parent's, so the
    /// process that measures must stay small.
    pub const FILL: &str = "MERGE_BENCH_FILL";
    const SIZES: [u64; 2] = [100, 1000];
    const SAMPLES: u64 = 1000;
    const ROUNDS: usize = 5;

    pub fn fill(folder: &Path) {
        let mut state = 1u64;
        let mut uniform = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            ((state >> 11) + 1) as f64 / 2f64.powi(53)
        };
        for file in 0..SIZES[1] {
            let recorder = Recorder::builder().build().unwrap();
            for name in (0..10).map(|span| format!("span {span}")) {
                for _ in 0..SAMPLES {
                    let normal =
                        (-2.0 * uniform().ln()).sqrt() * (std::f64::consts::TAU * uniform()).cos();
                    recorder.record(&name, Duration::from_secs_f64(1e-3 * (0.5 * normal).exp()));
                }
            }
            let out = File::create(folder.join(format!("{file}.json"))).unwrap();
            recorder.snapshot().write(Format::Json, BufWriter::new(out)).unwrap();
        }
    }

    pub fn compare() {
        let folder = tempfile::tempdir().unwrap();
        let filled =
            Command::new(std::env::current_exe().unwrap()).env(FILL, folder.path()).status();
        assert!(filled.unwrap().success());

        let rounds: Vec<_> = (0..ROUNDS).map(|_| SIZES.map(|n| merge(folder.path(), n))).collect();
        let [few, many] = [0, 1].map(|size| {
            let all = || rounds.iter().map(|round| round[size]);
            (
                all().map(|(time, _)| time).min().unwrap(),
                all().map(|(_, peak)| peak).fold(0.0, f64::max),
            )
        });
        for (files, (time, peak)) in SIZES.into_iter().zip([few, many]) {
            let merged = std::fs::read(folder.path().join(format!("all-{files}.json"))).unwrap();
            let span = Snapshot::from_json(merged).unwrap().get("span 0").unwrap();
            assert_eq!(span.completed(), files * SAMPLES);
            println!("{files:>5} snapshots  {:>7.3} s  {:>6.1} MB", time.as_secs_f64(), peak / 1e6);
        }
        let time = many.0.div_duration_f64(few.0);
        println!("ratio            {time:>7.1} x  {:>6.2} x", many.1 / few.1);
    }

    /// The time and the peak resident bytes of merging the first `files` snapshots.
    fn merge(folder: &Path, files: u64) -> (Duration, f64) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tracing-latency"));
        command.current_dir(folder).args(["merge", "-o", &format!("all-{files}.json")]);
        command.args((0..files).map(|file| format!("{file}.json")));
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
