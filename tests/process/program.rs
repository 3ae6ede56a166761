//! The program under test. It runs the steps in its variable, such as `init work:10 exit:3`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;
use std::{fmt, thread};

use tracing_latency::{Builder, Recorder, scope, timer};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, registry};

use crate::{os, stack};

pub const STEPS: &str = "PROCESS_TEST_STEPS";

pub fn run(steps: &str) -> ExitCode {
    // What some steps hold until `main` returns.
    let mut held: Vec<Box<dyn std::any::Any>> = Vec::new();
    for step in steps.split_whitespace() {
        let (verb, word) = step.split_once(':').unwrap_or((step, ""));
        let number = || word.parse::<u64>().unwrap();
        match verb {
            "init" => tracing_latency::init(),
            "install" => say(Builder::from_env().install().map(drop)),
            "install_stdout" => say(Recorder::builder().output("stdout").install().map(drop)),
            "install_bad" => say(Recorder::builder().precision(9).install().map(drop)),
            "force_on" => drop(Builder::from_env().enabled(true).install().unwrap()),
            "deadline_ms" => {
                Builder::from_env().deadline(Duration::from_millis(number())).install().unwrap();
            }
            "fmt" => tracing_subscriber::fmt().without_time().with_ansi(false).init(),
            "layer" => log_to(io::stdout),
            "buffered_layer" => held.push(Box::new(BufferedLog::install())),
            "global_filter" => {
                registry().with(EnvFilter::from_default_env()).with(tracing_latency::layer()).init()
            }
            "gate" => registry().with(Gate::default()).with(tracing_latency::layer()).init(),
            "panicking_log" => registry().with(PanickingLog).with(tracing_latency::layer()).init(),
            "logger" => install_logger(),
            "log_tracer" => tracing_log::LogTracer::init().unwrap(),
            "stack" => stack::run(word, true),
            "stack_without_checks" => stack::run(word, false),
            "filtered" => crate::filters_are_undisturbed::step(word),
            "layers" => stack::install(word),
            "undo_trace" => crate::temporary_levels_fall_again::step(word),

            "work" => (0..number()).for_each(|_| work("/a")),
            "nap" => tracing::info_span!("nap").in_scope(|| thread::sleep(Duration::from_millis(2))),
            "detail" => drop(tracing::debug_span!(target: "engine", "detail").entered()),
            "current_span" => stack::use_the_current_span(),
            "inside" => crate::current_span_stays_the_logs::step(word),
            #[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
            "sandbox" => crate::system_calls_are_listed::step(word),
            "host" => crate::takes_little_from_the_host::step(word),
            "failure" => {
                tracing::warn_span!(target: "library", "failing").in_scope(|| tracing::error!("no"));
            }
            "query" => {
                let status = tracing::field::Empty;
                tracing::info_span!(target: "my_app::store", "query", otel.name = "GET /", status);
            }
            "alert_line" => tracing::warn_span!("alert").in_scope(|| tracing::warn!("inside")),
            "alert" => drop(tracing::warn_span!("alert").entered()),
            "alert_in_work" => {
                tracing::info_span!("work").in_scope(|| drop(tracing::warn_span!("alert")));
            }
            "routes" => (0..number()).for_each(|route| work(&format!("/{route}"))),
            "guards" => guards(),
            "fixed" => Recorder::global().record("fixed", Duration::from_nanos(number())),
            "too_long" => Recorder::global().record("age", Duration::MAX),
            "open" => held.push(Box::new(tracing::info_span!("open", route = "/").entered())),
            "events" => events(),
            "pool_thread" => pool_thread(number()),
            "busy_threads" => (0..number()).for_each(|_| drop(thread::spawn(record_for_ever))),
            "flush" => say(Recorder::global().flush()),
            "shutdown" => say(Recorder::global().shutdown()),
            "reset" => Recorder::global().reset(),

            "say" => println!("{word}"),
            "snapshot" => drop(Recorder::global().snapshot()),
            "table" => {
                let snapshot = Recorder::global().snapshot();
                snapshot.write(tracing_latency::Format::Text, io::stdout()).unwrap();
            }
            "footprint" => println!("{}", os::footprint()),
            "sockets" => println!("sockets {}", os::sockets()),
            "exec" => {
                let mut again = std::process::Command::new(std::env::current_exe().unwrap());
                panic!("{}", std::os::unix::process::CommandExt::exec(again.env(STEPS, word.replace('+', " "))));
            }
            "secret" => drop(tracing::info_span!("login", user = "ann", password = "hunter2").entered()),
            "steady" => drop(thread::spawn(work_steadily)),
            "max_level" => println!("{}", tracing::level_filters::LevelFilter::current()),
            "wait" => wait(),
            "park" => park(),
            "chdir" => std::env::set_current_dir(word).unwrap(),
            "remove" => std::fs::remove_file(word).unwrap(),
            "lock_streams" => held.push(Box::new((io::stdout().lock(), io::stderr().lock()))),
            "close" => os::close(number() as i32),
            "take_over" => crate::closed_descriptors_are_left_alone::step(word),
            "flush_aside" => drop(thread::spawn(|| (Recorder::global().flush(), println!("flushed")))),
            "clog" => os::replace_with_pipe(number() as i32, true),
            "break" => os::replace_with_pipe(number() as i32, false),
            "die_on_broken_pipes" => os::die_on_broken_pipes(),
            "give_up_root" => os::give_up_root(),
            "fill_disk_after" => os::limit_files_to(std::fs::metadata(word).unwrap().len() + 10),
            "use_up_descriptors" => os::use_up_descriptors(),
            "forbid_counter" => println!("forbidden: {}", os::forbid_the_counter()),

            "return" => return ExitCode::from(number() as u8),
            "exit" => std::process::exit(number() as i32),
            "thread_exits" => {
                let code = number() as i32;
                thread::spawn(move || std::process::exit(code));
            }
            "panic" => tracing::info_span!("doomed").in_scope(|| panic!("as planned")),
            "abort" => crate::aborting_panics_report::step(word),
            "raise" => os::raise(number() as i32),
            "ignore" => os::set_handlers(libc::SIG_IGN),
            "handler" => os::set_handlers(on_signal as extern "C" fn(i32) as usize),
            "handled" => println!("handled: {}", HANDLED.load(SeqCst)),
            "tokio" => held.push(Box::new(TokioSignal::listen())),
            "tokio_wait" => held.pop().unwrap().downcast::<TokioSignal>().unwrap().wait(),
            "interrupt_timers" => crate::handlers_may_time_things::interrupt_timers(),
            "sigwait" => os::sigwait(|| println!("ready")),
            "fork" => {
                let status = os::fork(|| {
                    held.clear();
                    run(&word.replace('+', " "));
                });
                println!("child: {status}");
            }
            "second_recorder" => crate::shared_files_warn_once::second_recorder(),
            "quantiles" => drop(Recorder::builder().percentiles([0.57, 1.0]).build().unwrap()),
            "private" => {
                let recorder = Recorder::builder().output("stdout").build().unwrap();
                recorder.record("private", Duration::from_millis(1));
                recorder.shutdown().unwrap();
            }
            _ => panic!("there is no step {step:?}"),
        }
    }
    ExitCode::SUCCESS
}

#[tracing::instrument]
fn work(route: &str) {}

fn work_steadily() {
    loop {
        let _request = tracing::info_span!("request").entered();
        tracing::info_span!("step").in_scope(|| thread::sleep(Duration::from_millis(1)));
    }
}

fn guards() {
    scope!("scoped");
    drop(timer!("timed"));
    Recorder::global().record("recorded", Duration::from_millis(1));
}

fn events() {
    struct Chatty;
    impl fmt::Debug for Chatty {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            tracing::info!("while formatting");
            f.write_str("chatty")
        }
    }

    tracing::error!(code = 7, who = "a b", "failed {}", "badly");
    tracing::warn!(target: "other", path = %"/x", ratio = 0.5);
    tracing::info!(value = ?Chatty, "nested");
    tracing::debug!("below the logger's level");
    log::info!("from log itself");
}

fn say(result: Result<(), tracing_latency::Error>) {
    println!("{}", result.map_or_else(|error| error.to_string(), |()| "ok".into()));
}

fn wait() {
    io::stdin().read_line(&mut String::new()).unwrap();
}

fn park() {
    loop {
        thread::park();
    }
}

/// Works on a thread that never ends.
fn pool_thread(calls: u64) {
    let worked = Arc::new(Barrier::new(2));
    let theirs = worked.clone();
    thread::spawn(move || {
        (0..calls).for_each(|_| work("/a"));
        theirs.wait();
        park();
    });
    worked.wait();
}

/// Keeps taking the crate's locks, with new names, new labels, new threads and snapshots.
fn record_for_ever() {
    for n in 0u64.. {
        tracing::info_span!("noise", route = n).in_scope(|| {
            Recorder::global().record(&format!("noise {n}"), Duration::from_nanos(n));
        });
        if n % 64 == 0 {
            thread::spawn(guards).join().unwrap();
            Recorder::global().snapshot();
        }
    }
}

static HANDLED: AtomicBool = AtomicBool::new(false);

extern "C" fn on_signal(_: i32) {
    HANDLED.store(true, SeqCst);
}

struct TokioSignal(tokio::signal::unix::Signal, tokio::runtime::Runtime);

impl TokioSignal {
    fn listen() -> Self {
        use tokio::signal::unix::{SignalKind, signal};
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self(runtime.block_on(async { signal(SignalKind::terminate()).unwrap() }), runtime)
    }

    fn wait(mut self) {
        self.1.block_on(self.0.recv());
    }
}

/// The set-up that the docs give: a log filtered by `RUST_LOG`, and our layer.
fn log_to<W: Write>(writer: impl Fn() -> W + Send + Sync + 'static) {
    let log = tracing_subscriber::fmt::layer().without_time().with_ansi(false).with_writer(writer);
    let log = log.with_filter(EnvFilter::from_default_env());
    registry().with(log).with(tracing_latency::layer()).init();
}

/// The guard of a log that is printed when this is dropped. Later lines go nowhere.
struct BufferedLog(&'static Mutex<Vec<u8>>);

impl BufferedLog {
    fn install() -> Self {
        struct Append;
        static BUFFER: Mutex<Vec<u8>> = Mutex::new(Vec::new());
        impl Write for Append {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                BUFFER.lock().unwrap().write(bytes)
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }

        log_to(|| Append);
        Self(&BUFFER)
    }
}

impl Drop for BufferedLog {
    fn drop(&mut self) {
        io::stdout().write_all(&self.0.lock().unwrap()).unwrap();
    }
}

/// A log that says "reporting" at its first event, and holds that report up until it is resumed.
#[derive(Default)]
struct Gate(AtomicBool);

impl<S: tracing::Subscriber> Layer<S> for Gate {
    fn on_event(&self, _: &tracing::Event<'_>, _: Context<'_, S>) {
        if !self.0.swap(true, SeqCst) {
            println!("reporting");
            wait();
        }
    }
}

struct PanickingLog;

impl<S: tracing::Subscriber> Layer<S> for PanickingLog {
    fn on_event(&self, _: &tracing::Event<'_>, _: Context<'_, S>) {
        panic!("the log is broken");
    }
}

fn install_logger() {
    struct Print;
    impl log::Log for Print {
        fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
            metadata.level() <= log::Level::Info
        }

        fn log(&self, record: &log::Record<'_>) {
            let place = (record.module_path(), record.file(), record.line());
            let line = format!("{} {} {place:?} {}", record.level(), record.target(), record.args());
            println!("{line}");
        }

        fn flush(&self) {}
    }

    log::set_logger(&Print).unwrap();
    log::set_max_level(log::LevelFilter::Debug);
}
