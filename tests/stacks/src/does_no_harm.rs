//! A program whose threads are being sampled goes on as it would have. `SOAK_STACKS` makes the soaks longer.

use std::hint::black_box;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use tracing_latency::{Recorder, Stacks};

use crate::culprits::{rank_products, spin};
use crate::service::{Service, counts, record, with_stacks};

crate::tests! {
    a_handler_that_the_program_has_stays_and_gets_no_signal,
    a_thread_that_blocks_the_signal_gets_none,
    a_process_with_an_io_uring_gets_no_signal,
    no_sleep_is_interrupted,
    a_soak_in_all_that_breaks_profilers,
    #[cfg(target_env = "gnu")]
    a_soak_in_libraries_that_come_and_go_mixes_none_up,
    #[cfg(target_env = "gnu")]
    a_soak_beside_pprof,
}

const STRETCH: Duration = Duration::from_millis(15);

pub fn handler_of(signal: i32) -> libc::sighandler_t {
    // SAFETY: a zeroed action is valid, and the pointer is to a local.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, null(), &mut action);
        action.sa_sigaction
    }
}

fn for_a_stretch(mut work: impl FnMut()) {
    let began = Instant::now();
    while began.elapsed() < STRETCH {
        work();
    }
}

/// Each job has a thread, which runs it in a span again and again, until enough stacks have been taken.
fn soak(recorder: &Recorder, jobs: &[&(dyn Fn() + Sync)]) -> [u64; 2] {
    let wanted = std::env::var("SOAK_STACKS").map_or(300, |count| count.parse().unwrap());
    let wanted = counts(&recorder.snapshot())[0] + wanted;
    let is_over = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let run = |job: &'_ &(dyn Fn() + Sync)| {
            while !is_over.load(Relaxed) {
                tracing::info_span!("job").in_scope(job);
            }
        };
        let threads = Vec::from_iter(jobs.iter().map(|job| scope.spawn(move || run(job))));
        while counts(&recorder.snapshot())[0] < wanted && !threads.iter().any(|it| it.is_finished())
        {
            std::thread::sleep(Duration::from_millis(250));
        }
        is_over.store(true, Relaxed);
    });
    let [taken, dropped] = counts(&recorder.snapshot());
    eprintln!("{taken} stacks taken, {dropped} dropped");
    assert_ne!(handler_of(libc::SIGURG), libc::SIG_DFL);
    [taken, dropped]
}

fn a_handler_that_the_program_has_stays_and_gets_no_signal() {
    static SIGNALS: AtomicU64 = AtomicU64::new(0);
    extern "C" fn count(_: i32) {
        SIGNALS.fetch_add(1, Relaxed);
    }
    let handler = count as *const () as libc::sighandler_t;
    // SAFETY: the handler only adds to an atomic.
    unsafe { libc::signal(libc::SIGURG, handler) };
    let service = Service::start(with_stacks(Stacks::On), async || rank_products());
    service.until_told(&["cpu"], &["uses SIGURG itself"]);
    assert_eq!((handler_of(libc::SIGURG), SIGNALS.load(Relaxed)), (handler, 0));
}

fn a_thread_that_blocks_the_signal_gets_none() {
    let blocking = || {
        // SAFETY: a zeroed set is valid, and the pointers are to a local.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigaddset(&mut set, libc::SIGURG);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, null_mut());
            spin(STRETCH, 4);
            libc::sigpending(&mut set);
            assert_eq!(libc::sigismember(&set, libc::SIGURG), 0);
        }
    };
    soak(&record(with_stacks(Stacks::On)), &[&blocking, &|| spin(STRETCH, 5)]);
}

fn a_process_with_an_io_uring_gets_no_signal() {
    // SAFETY: the parameters are valid when zeroed, and larger than the kernel's structure.
    unsafe {
        let ring = libc::syscall(libc::SYS_io_uring_setup, 1, &mut [0u64; 32]) as i32;
        if ring < 0 {
            return eprintln!("this system has no io_uring");
        }
        let shared = libc::mmap(null_mut(), 64, libc::PROT_READ, libc::MAP_SHARED, ring, 0);
        assert_ne!(shared, libc::MAP_FAILED);
    }
    let service = Service::start(with_stacks(Stacks::On), async || rank_products());
    service.until_told(&["cpu"], &["io_uring"]);
    assert_eq!(handler_of(libc::SIGURG), libc::SIG_DFL);
}

/// None of these calls is restarted after a handler. The threads spend most of their CPU time in them.
fn no_sleep_is_interrupted() {
    let sleeps = || {
        // SAFETY: the pointers are to locals.
        unsafe {
            let (poller, moment) =
                (libc::epoll_create1(0), libc::timespec { tv_sec: 0, tv_nsec: 1 });
            libc::prctl(libc::PR_SET_TIMERSLACK, 1, 0, 0, 0);
            for_a_stretch(|| {
                assert_eq!(libc::nanosleep(&moment, null_mut()), 0);
                assert_eq!(libc::ppoll(null_mut(), 0, &moment, null()), 0);
            });
            assert_eq!(libc::epoll_wait(poller, &mut std::mem::zeroed(), 1, 1), 0);
            libc::close(poller);
        }
    };
    soak(&record(with_stacks(Stacks::On)), &[&sleeps, &sleeps]);
}

fn allocate() {
    for_a_stretch(|| drop(black_box(Vec::from_iter((0..200).map(|len| vec![0u8; len * len])))));
}

fn start_a_thread() {
    std::thread::spawn(|| tracing::info_span!("short life").in_scope(|| spin(STRETCH, 6)))
        .join()
        .unwrap();
}

fn a_soak_in_all_that_breaks_profilers() {
    let panic = || {
        for_a_stretch(|| {
            let unwind = || cfg!(panic = "abort") || std::panic::resume_unwind(Box::new(()));
            assert_eq!(std::panic::catch_unwind(unwind).is_ok(), cfg!(panic = "abort"));
        });
    };
    let backtraces =
        || for_a_stretch(|| drop(black_box(std::backtrace::Backtrace::force_capture())));
    // SAFETY: the child only computes, and ends at once.
    let fork = || unsafe {
        let (child, mut status) = (libc::fork(), 1);
        if child == 0 {
            spin(STRETCH, 7);
            libc::_exit(0);
        }
        spin(STRETCH, 8);
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    };
    let exec = || assert!(std::process::Command::new("true").status().unwrap().success());
    // A signal that came on this stack would overrun it, or the kernel would end the process.
    let small_signal_stack = || {
        let mut memory = [0xabu8; 4 * libc::MINSIGSTKSZ];
        let ss_sp = memory[3 * libc::MINSIGSTKSZ..].as_mut_ptr().cast();
        let small = libc::stack_t { ss_sp, ss_flags: 0, ss_size: libc::MINSIGSTKSZ };
        // SAFETY: the earlier stack is put back before this one goes.
        unsafe {
            let mut before = std::mem::zeroed();
            libc::sigaltstack(null(), &mut before);
            libc::syscall(libc::SYS_sigaltstack, &small, null::<libc::stack_t>());
            spin(STRETCH, 9);
            libc::sigaltstack(&before, null_mut());
        }
        assert!(black_box(&mut memory).iter().all(|&byte| byte == 0xab));
    };
    let errno = || {
        assert!(std::fs::metadata("/no such file").is_err());
        (0..10_000_000).for_each(|step| _ = black_box(step));
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::ENOENT));
    };
    let jobs: [&(dyn Fn() + Sync); 8] = [
        &allocate,
        &panic,
        &backtraces,
        &fork,
        &exec,
        &small_signal_stack,
        &errno,
        &start_a_thread,
    ];
    let [taken, dropped] = soak(&record(with_stacks(Stacks::On)), &jobs);
    assert!(dropped < taken);
}

/// The two are alike but for a name and a number, and each is loaded where the other has just been.
#[cfg(target_env = "gnu")]
fn a_soak_in_libraries_that_come_and_go_mixes_none_up() {
    use crate::libraries::Library;

    let (folder, names) = (tempfile::tempdir().unwrap(), ["first", "other"]);
    let libraries = names.map(|name| Library::build(folder.path(), name));
    // With calls of one length, the samples could fall into step with them, and all meet one library.
    let turns = AtomicU64::new(0);
    let sleep_ns = || 5_000_000 * (1 + turns.fetch_add(1, Relaxed) % 7) as i64;
    let in_turn = || {
        tracing::info_span!(parent: None, "first")
            .in_scope(|| libraries[0].call(4_000_000, sleep_ns()));
        tracing::info_span!(parent: None, "other")
            .in_scope(|| libraries[1].call(4_000_000, sleep_ns()));
    };
    let (recorder, mut seen) = (record(with_stacks(Stacks::On)), std::collections::BTreeSet::new());
    while seen.len() < names.len() {
        soak(&recorder, &[&in_turn, &allocate]);
        let json = serde_json::to_value(recorder.snapshot()).unwrap();
        let list = |value: &serde_json::Value| value.as_array().cloned().unwrap_or_default();
        let examples = list(&json["paths"]).into_iter().flat_map(|path| list(&path["examples"]));
        let frames = list(&json["stacks"]["frames"]);
        for sample in examples.flat_map(|example| list(&example["stacks"])) {
            let innermost = frames.iter().find(|frame| frame["id"] == sample["stack"][0]);
            let function = innermost.and_then(|frame| frame["functions"][0]["name"].as_str());
            if let Some(name) = function.filter(|name| names.contains(name)) {
                assert_eq!(sample["within"][1], name);
                seen.insert(name.to_owned());
            }
        }
    }
}

#[cfg(target_env = "gnu")]
fn a_soak_beside_pprof() {
    let settings = pprof::ProfilerGuardBuilder::default().frequency(250);
    let profiler = settings.blocklist(&["libc", "libgcc", "pthread", "vdso"]).build().unwrap();
    let its_handler = handler_of(libc::SIGPROF);
    soak(&record(with_stacks(Stacks::On)), &[&allocate, &start_a_thread, &rank_products]);
    assert_eq!(handler_of(libc::SIGPROF), its_handler);
    assert!(format!("{:?}", profiler.report().build().unwrap()).contains("rank_products"));
}
