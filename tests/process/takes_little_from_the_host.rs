//! Descriptors, threads, address space and signals, switched on against switched off.

use std::thread;
use std::time::Duration;

use tracing_latency::Recorder;
use tracing_subscriber::prelude::*;

use crate::child::{Program, program, program_under};

tests! {
    #[cfg(feature = "tokio")]
    runtimes_that_come_and_go_leave_few_descriptors,
    #[cfg(feature = "tokio")]
    a_runtime_can_be_built_with_few_descriptors_to_spare,
    #[cfg(feature = "tokio")]
    no_runtime_is_held_after_shutdown,
    threads_that_time_spans_take_no_descriptor,
    there_are_four_threads_however_many_recorders,
    recorders_that_come_and_go_leave_few_threads,
    a_dropped_recorder_does_not_keep_a_thread_until_its_next_interval,
    a_forked_child_keeps_time_for_its_own_recorder,
    our_address_space_is_bounded,
    a_program_of_60_mib_runs_in_300,
    only_three_signals_are_caught_and_our_threads_take_none,
    a_span_leaves_errno_alone,
}

pub fn step(word: &str) {
    match word {
        "runtimes" => in_turn(600, descriptors, |_| one_runtime()),
        "runtimes_on_threads" => in_turn(200, descriptors, |_| thread::spawn(one_runtime).join().unwrap()),
        "one_runtime" => one_runtime(),
        "idle_threads" => {
            for _ in 0..50 {
                let (done, wait) = std::sync::mpsc::channel();
                thread::spawn(move || {
                    (0..3).for_each(|_| sleep_in_a_span());
                    done.send(()).unwrap();
                    loop {
                        thread::park();
                    }
                });
                wait.recv().unwrap();
            }
        }
        "recorders" => in_turn(10_000, threads, |number| {
            let recorder = Recorder::builder().output("").build().unwrap();
            recorder.record("private", Duration::from_millis(1));
            (number % 100 == 0).then(|| recorder.flush().unwrap());
        }),
        "live_recorders" => std::mem::forget([(); 100].map(|()| Recorder::builder().build())),
        "hourly_recorders" => (0..20).for_each(|_| {
            let recorder = Recorder::builder().interval(Duration::from_secs(3600)).build().unwrap();
            let stack = tracing_subscriber::registry().with(recorder.layer());
            drop(recorder);
            thread::sleep(Duration::from_millis(5));
            drop(stack);
        }),
        "undone_change" => {
            let recorder = Recorder::builder().standby(true).build().unwrap();
            recorder.set(tracing_latency::Change::new().on().lasting(Duration::from_millis(1))).unwrap();
            until(|| !recorder.is_enabled());
        }
        "until_one_thread" => until(|| threads() == 1),
        "until_no_descriptors" => until(|| descriptors() == 0),
        "threads" => println!("{}", threads()),
        "descriptors" => println!("{}", descriptors()),
        "address_space" => println!("{}", status("self", "VmSize").trim_end_matches(" kB")),
        "use_60_mib" => {
            (0..300).for_each(|_| sleep_in_a_span());
            std::hint::black_box(vec![1u8; 60 << 20]);
        }
        "hold_the_thread" => tracing::info_span!("held").in_scope(|| {
            thread::sleep(Duration::from_millis(300));
            let began = std::time::Instant::now();
            while began.elapsed() < Duration::from_secs(2) {}
        }),
        "signals" => {
            let tasks = std::fs::read_dir("/proc/self/task").unwrap();
            let mut ids = Vec::from_iter(tasks.map(|it| it.unwrap().file_name().into_string().unwrap()));
            ids.retain(|id| *id != std::process::id().to_string());
            let own = ["SigCgt", "SigIgn", "SigBlk"].map(|line| status("self", line));
            let others = ids.iter().map(|id| status(&format!("self/task/{id}"), "SigBlk"));
            own.into_iter().chain(others).for_each(|mask| println!("{mask}"));
        }
        "errno" => {
            crate::os::use_up_descriptors();
            for _ in 0..20 {
                let span = tracing::info_span!("work").entered();
                thread::sleep(Duration::from_millis(2));
                assert!(std::fs::metadata("/no such file").is_err());
                drop(span);
                assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::ENOENT));
            }
        }
        _ => panic!("there is no step {word:?}"),
    }
}

/// Prints the most that `count` gives after any turn.
fn in_turn(turns: u32, count: fn() -> usize, turn: impl Fn(u32)) {
    println!("{}", (0..turns).map(|number| (turn(number), count()).1).max().unwrap());
}

fn one_runtime() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { sleep_in_a_span() });
}

/// Long enough for its thread to look for its runtime, and to ask Linux what it has been doing.
fn sleep_in_a_span() {
    tracing::info_span!("work").in_scope(|| thread::sleep(Duration::from_micros(1200)));
}

/// The test gives up on a program that hangs here.
fn until(done: impl Fn() -> bool) {
    while !done() {
        thread::sleep(Duration::from_millis(10));
    }
}

fn status(of: &str, line: &str) -> String {
    let status = std::fs::read_to_string(format!("/proc/{of}/status")).unwrap();
    status.lines().find_map(|it| it.strip_prefix(line)?.strip_prefix(':')).unwrap().trim().to_owned()
}

fn threads() -> usize {
    status("self", "Threads").parse().unwrap()
}

/// Those that a runtime or a thread could hold: its poller, its waker, and files in `/proc`.
fn descriptors() -> usize {
    let all = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    let targets = all.flat_map(|it| it.path().read_link()).map(|it| it.display().to_string());
    targets.filter(|it| it.starts_with("anon_inode:") || it.contains("/task/")).count()
}

/// How much more the program says that it has when switched on.
#[track_caller]
fn more_when_on(start: impl Fn() -> Program) -> usize {
    let number = |program: Program| program.run().stdout.trim().parse::<usize>().unwrap();
    number(start()).checked_sub(number(start().switch("off"))).unwrap()
}

fn under_limit(limit: &str, steps: &str) -> Program {
    program_under(&["sh", "-c", &format!("ulimit {limit} && exec \"$0\"")], steps)
}

#[cfg(feature = "tokio")]
fn runtimes_that_come_and_go_leave_few_descriptors() {
    for step in ["runtimes", "runtimes_on_threads"] {
        // Two runtimes, with three each.
        let more = more_when_on(|| program(&format!("init host:{step}")));
        assert!((1..=6).contains(&more), "{step}: {more}");
    }
}

#[cfg(feature = "tokio")]
fn a_runtime_can_be_built_with_few_descriptors_to_spare() {
    assert_eq!(under_limit("-n 32", "init host:runtimes").run().tables(), [600]);
}

#[cfg(feature = "tokio")]
fn no_runtime_is_held_after_shutdown() {
    program("init host:runtimes shutdown host:until_no_descriptors").run();
}

fn threads_that_time_spans_take_no_descriptor() {
    assert_eq!(more_when_on(|| program("init host:idle_threads host:descriptors")), 0);
}

fn there_are_four_threads_however_many_recorders() {
    let ours = 4 + usize::from(cfg!(all(feature = "stacks", target_arch = "x86_64")));
    assert_eq!(more_when_on(|| program("init work:1 host:threads")), ours);
    assert_eq!(more_when_on(|| program("init work:1 host:threads").set("THREAD_TIMES", "off")), 4);
    let with_many = program("init host:live_recorders host:threads").run().stdout;
    assert_eq!(with_many, format!("{}\n", 1 + ours));
}

fn recorders_that_come_and_go_leave_few_threads() {
    let most: usize = program("host:recorders host:until_one_thread").run().stdout.trim().parse().unwrap();
    assert!((2..=16).contains(&most), "{most}");
}

fn a_dropped_recorder_does_not_keep_a_thread_until_its_next_interval() {
    program("host:hourly_recorders host:until_one_thread").run();
}

fn a_forked_child_keeps_time_for_its_own_recorder() {
    let ended = program("init fork:host:undone_change").run();
    assert_eq!(ended.stdout, "child: exit status: 0\n");
}

fn our_address_space_is_bounded() {
    let start = || program("init host:use_60_mib host:address_space").env("RUST_MIN_STACK", "500000000");
    let more_mib = more_when_on(start) >> 10;
    assert!(more_mib <= 96, "{more_mib} MiB");
}

fn a_program_of_60_mib_runs_in_300() {
    assert_eq!(under_limit("-v 307200", "init host:use_60_mib").run().tables(), [300]);
}

fn only_three_signals_are_caught_and_our_threads_take_none() {
    let masks = |program: Program| {
        let stdout = program.run().stdout;
        Vec::from_iter(stdout.lines().map(|mask| u64::from_str_radix(mask, 16).unwrap()))
    };
    let bits = |signals: &[i32]| signals.iter().fold(0, |all, signal| all | 1u64 << (signal - 1));
    // The C library keeps two for itself, once a program has threads.
    let usable = !bits(&[libc::SIGKILL, libc::SIGSTOP, 32, 33]);
    let start = || program("init work:1 host:signals");
    let [off, on, without] = [start().switch("off"), start(), start().set("SIGNALS", "off")].map(masks);
    let ours = bits(&[libc::SIGINT, libc::SIGTERM, libc::SIGABRT]);
    assert_eq!([on[0] & usable, on[1], on[2]], [off[0] | ours, off[1], off[2]]);
    assert_eq!([without[0] & usable, without[1], without[2]], off[..]);
    assert!(on.len() > 3 && on[3..].iter().all(|blocked| blocked & usable == usable), "{on:x?}");
}

fn a_span_leaves_errno_alone() {
    assert_eq!(program("init host:errno").run().tables(), [20]);
}
