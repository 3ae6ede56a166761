//! A function with no span is named, with what it was doing, wherever it holds requests up.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tracing_latency::{Change, Format, Stacks};

use crate::culprits::*;
use crate::service::{Service, with_stacks};

crate::tests! {
    computing_is_named_once_that_is_switched_on,
    a_sleep_is_named_with_no_signal,
    a_read_is_named_with_its_kind_of_descriptor,
    a_file_is_named_only_if_fields_asks_for_it,
    a_lock_that_is_never_released_is_named,
    a_task_with_no_span_is_named,
    a_thread_in_block_in_place_is_not_taken_for_a_worker,
    blocking_in_the_pool_is_named,
    computing_in_the_pool_is_named,
    page_faults_are_told_apart,
    freeing_is_told_apart,
    an_inlined_function_is_named_only_with_line_tables,
    #[cfg(target_env = "gnu")]
    a_library_with_frame_pointers_is_unwound,
    a_stripped_program_is_named_from_its_symbols,
}

fn computing_is_named_once_that_is_switched_on() {
    let service = Service::start(with_stacks(Stacks::Blocked), async || rank_products());
    assert!(service.until_told(&["cpu"], &["STACKS=on"]).stack().is_empty());
    service.recorder.set(Change::new().stacks(Stacks::On)).unwrap();
    let found = service.until_told(&["cpu"], &["The thread was in", "rank_products"]);
    assert!(found.stack().iter().any(|it| it == "stacks::culprits::rank_products"), "{found:?}");
    assert!(["STACKS", "faults", "freeing"].iter().all(|it| !found.text().contains(it)));
}

fn a_sleep_is_named_with_no_signal() {
    let service = Service::start(with_stacks(Stacks::Blocked), async || back_off());
    let found = service.until_told(&["blocked"], &["nanosleep", "in stacks::culprits::back_off"]);
    assert!(!found.text().contains("on a lock"));
    assert_eq!(crate::does_no_harm::handler_of(libc::SIGURG), libc::SIG_DFL);
}

fn a_read_is_named_with_its_kind_of_descriptor() {
    let service = Service::start(with_stacks(Stacks::Blocked), async || read_reply());
    service.until_told(&["blocked"], &["in read on a pipe, in stacks::culprits::read_reply"]);
}

fn a_file_is_named_only_if_fields_asks_for_it() {
    let file = Arc::new(tempfile::Builder::new().suffix("secret").tempfile().unwrap());
    let slow = move || {
        lock_journal(file.path());
        async {}
    };
    let service = Service::start(with_stacks(Stacks::Blocked).fields(["*"]), slow);
    let has_it = || serde_json::to_string(&service.recorder.snapshot()).unwrap().contains("secret");
    service.until_told(&["blocked"], &["in flock on a file", "lock_journal"]);
    assert!(!has_it());
    service.recorder.set(Change::new().fields(["@file"])).unwrap();
    service.until_told(&["blocked"], &["The file was", "secret"]);
    service.recorder.set(Change::new().fields(["*"])).unwrap();
    assert!(!has_it());
}

fn a_lock_that_is_never_released_is_named() {
    static VISITS: Mutex<u64> = Mutex::new(0);
    let service = Service::start(with_stacks(Stacks::Blocked), async || count_visit(&VISITS));
    service.until(|it| it.get("request").filter(|it| it.completed() > 200));
    let _held = VISITS.lock().unwrap();
    let found =
        service.until_told(&["stuck"], &["blocked in futex, in stacks::culprits::count_visit"]);
    assert!(found.stack().iter().any(|it| it.contains("lock_contended")), "{found:?}");
}

fn a_task_with_no_span_is_named() {
    let slow = async || drop(tokio::spawn(async { rank_products() }));
    let service = Service::on_workers(1, with_stacks(Stacks::On), slow);
    service.until_told(&["executor"], &["A worker was computing in", "rank_products"]);
}

fn a_thread_in_block_in_place_is_not_taken_for_a_worker() {
    #[inline(never)]
    fn innocent_backup() {
        std::thread::sleep(Duration::from_secs(600));
        std::hint::black_box(());
    }
    let is_first = std::sync::atomic::AtomicBool::new(true);
    let slow = move || {
        match is_first.swap(false, std::sync::atomic::Ordering::Relaxed) {
            true => tokio::spawn(async { tokio::task::block_in_place(innocent_backup) }),
            false => tokio::spawn(async { back_off() }),
        };
        async {}
    };
    let service = Service::on_workers(1, with_stacks(Stacks::Blocked), slow);
    assert!(!service.until_told(&["executor"], &["back_off"]).text().contains("of that time"));
}

fn blocking_in_the_pool_is_named() {
    let slow = async || tokio::task::spawn_blocking(read_reply).await.unwrap();
    let service = Service::start(with_stacks(Stacks::Blocked), slow);
    service.until_told(
        &["blocked"],
        &["waiting in handler", "blocking pool", "read on a pipe", "read_reply"],
    );
}

fn computing_in_the_pool_is_named() {
    let slow = async || tokio::task::spawn_blocking(rank_products).await.unwrap();
    let service = Service::start(with_stacks(Stacks::On), slow);
    service.until_told(&["cpu"], &["blocking pool", "computing in", "rank_products"]);
}

fn page_faults_are_told_apart() {
    let service = Service::start(with_stacks(Stacks::On), async || touch_fresh_memory());
    service.until_told(&["cpu"], &["taking page faults, in stacks::culprits::touch_fresh_memory"]);
}

fn freeing_is_told_apart() {
    // The next is made once the last is freed. Both at once would mostly wait for the allocator's lock.
    let cache = Arc::new(Mutex::new(Some(large_cache())));
    let slow = move || {
        let (full, cache) = (cache.lock().unwrap().take(), cache.clone());
        if full.is_some() {
            clear_cache(full);
            std::thread::spawn(move || {
                let next = large_cache();
                *cache.lock().unwrap() = Some(next);
            });
        }
        async {}
    };
    let service = Service::start(with_stacks(Stacks::On), slow);
    service.until_told(&["cpu"], &["freeing memory, in stacks::culprits::clear_cache"]);
}

fn an_inlined_function_is_named_only_with_line_tables() {
    let service = Service::start(with_stacks(Stacks::On), async || with_an_inlined_callee());
    match std::env::var_os("HAS_LINE_TABLES") {
        Some(_) => {
            service.until_told(&["cpu"], &["spin (stacks/src/culprits.rs:", "inlined_callee"])
        }
        None => {
            service.until_told(&["cpu"], &["with_an_inlined_callee or a function inlined there"])
        }
    };
}

#[cfg(target_env = "gnu")]
fn a_library_with_frame_pointers_is_unwound() {
    use crate::libraries::Library;

    #[inline(never)]
    fn ask_library(library: &Library) {
        library.call(0, SLOW.as_nanos() as i64);
    }
    let folder = tempfile::tempdir().unwrap();
    let library = Library::build(folder.path(), "pause_in_c");
    let slow = move || {
        ask_library(&library);
        async {}
    };
    let service = Service::start(with_stacks(Stacks::Blocked), slow);
    let found = service.until_told(&["blocked"], &["in nanosleep"]);
    assert_eq!(found.stack()[..2], ["pause_in_c", "work"], "{found:?}");
    assert!(found.stack().iter().any(|it| it.ends_with("ask_library")), "{found:?}");
}

/// It runs again from a stripped copy, which saves a snapshot. `TOOL` is the command-line tool.
fn a_stripped_program_is_named_from_its_symbols() {
    use std::process::Command;

    if let Some(file) = std::env::var_os("SAVE_TO") {
        let service = Service::start(with_stacks(Stacks::Blocked), async || back_off());
        let found = service.until_told(&["blocked"], &["nanosleep"]);
        assert!(found.stack().iter().any(|it| it.starts_with("stripped+0x")), "{found:?}");
        std::thread::sleep(Duration::from_millis(500));
        let mut file = std::fs::File::create(file).unwrap();
        return service.recorder.snapshot().write(Format::Json, &mut file).unwrap();
    }
    let (folder, whole) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
    let [stripped, saved] = ["stripped", "run.json"].map(|name| folder.path().join(name));
    assert!(Command::new("strip").arg(&whole).arg("-o").arg(&stripped).status().unwrap().success());
    assert!(Command::new(&stripped).env("SAVE_TO", &saved).status().unwrap().success());

    let tool = std::path::PathBuf::from(std::env::var_os("TOOL").expect("TOOL is not set"));
    let why = |symbols: Option<&std::path::Path>| {
        let mut why = Command::new(&tool);
        why.arg("why").arg(&saved).args(symbols.map(|it| format!("--symbols={}", it.display())));
        let ended = why.output().unwrap();
        let said = String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap();
        (ended.status.success(), Vec::from_iter(said.split_whitespace()).join(" "))
    };
    for (symbols, succeeds, words) in [
        (None, true, "give --symbols its unstripped file"),
        (Some(&*whole), true, "in stacks::culprits::back_off"),
        (Some(&*stripped), false, "it has no symbols"),
        (Some(&*tool), false, "and the stacks are of"),
        (Some(&*saved), false, "not an executable"),
    ] {
        let (has_succeeded, said) = why(symbols);
        assert!(has_succeeded == succeeds && said.contains(words), "{symbols:?}: {said}");
    }
}
