//! A program may close our descriptors, and get their numbers for its own.

use std::io::Write;

use crate::child::{Running, program};
use crate::local_socket_does_no_harm as local;
#[cfg(feature = "http")]
use crate::served_over_http::{Server, get};
use crate::takeover::{Takeover, close_unknown};

tests! {
    the_local_socket_comes_back,
    #[cfg(feature = "http")]
    the_port_comes_back,
    a_socket_that_cannot_come_back_says_so_once,
    a_file_that_is_being_written_is_given_up,
}

pub fn step(kind: &str) {
    if kind == "nothing" {
        let limit = libc::rlimit { rlim_cur: 3, rlim_max: 3 };
        // SAFETY: the pointer is to a local.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
        return close_unknown();
    }
    let takeover = Takeover::with(kind);
    println!("taken");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    takeover.assert_untouched();
}

fn steps(kind: &str) -> String {
    format!("init work:2 say:ready wait take_over:{kind}")
}

/// Only a test that is failing waits for all of its tries.
#[track_caller]
fn eventually(mut is_so: impl FnMut() -> bool) {
    let pause = || std::thread::sleep(std::time::Duration::from_millis(20));
    assert!((0..3000).inspect(|_| pause()).any(|_| is_so()));
}

#[track_caller]
fn assert_ends_well(running: Running, warnings: usize) {
    let ended = running.resume().end();
    assert!(ended.status.success() && !ended.stderr.contains("panicked"), "{ended:#?}");
    assert_eq!((ended.tables(), ended.warnings().len()), (vec![2], warnings), "{ended:#?}");
}

fn the_local_socket_comes_back() {
    for (kind, clients) in Takeover::KINDS.into_iter().zip([0, 3]) {
        let running = program(&steps(kind)).start().expect("ready");
        let status = local::request(&running, serde_json::json!({ "status": {} }));
        let (old, clients) = (local::names(running.pid()), Vec::from_iter((0..clients).map(|_| local::connect(&running))));
        // Those before it have been accepted once it has its answer.
        assert_eq!(local::error_for(&running, status.as_bytes()), "");
        let running = running.resume().expect("taken");
        clients.iter().for_each(|mut client| _ = client.write_all(status.as_bytes()));
        eventually(|| Some(local::names(running.pid())).is_some_and(|now| !now.is_empty() && now.is_disjoint(&old)));
        assert_eq!(local::error_for(&running, status.as_bytes()), "");
        assert_ends_well(running, 0);
    }
}

#[cfg(feature = "http")]
fn the_port_comes_back() {
    for (kind, clients) in [("listeners", 0), ("listeners", 1), ("streams", 3)] {
        let mut server = Server::start(program(&steps(kind)));
        let clients = Vec::from_iter((0..clients).map(|_| server.send("")));
        // Those before it have been accepted once it has its answer.
        server.get("/metrics");
        server.0 = server.0.resume().expect("taken");
        clients.iter().for_each(|mut client| _ = client.write_all(get("/metrics").as_bytes()));
        eventually(|| server.try_ask(&get("/metrics")).is_some_and(|(status, _)| status == 200));
        assert_ends_well(server.0, 1);
    }
}

fn a_socket_that_cannot_come_back_says_so_once() {
    let program = program("init work:2 take_over:nothing wait");
    let mut ended = vec!["for --pid"];
    #[cfg(feature = "http")]
    let program = (program.set("LISTEN", "127.0.0.1:0"), ended.push("on http://127.0.0.1:")).0;
    let mut running = program.start();
    for _ in &ended {
        running = running.expect_on_stderr(|line| line.contains("stopped listening"));
    }
    let stderr = running.resume().end().stderr;
    ended.retain(|which| stderr.matches(&format!("stopped listening {which}")).count() != 1);
    assert!(ended.is_empty() && stderr.contains("Too many open files"), "{stderr}");
}

/// A pipe holds the writer up, as a slow disk would.
fn a_file_that_is_being_written_is_given_up() {
    use std::io::Read;
    use std::os::unix::fs::OpenOptionsExt;

    let program = program("init routes:1000 flush_aside wait take_over:streams").set("GROUP_BY", "route").set("OUTPUT", "a.prom").set("ATTACH", "off");
    crate::os::make_fifo(&program.path("a.prom"));
    let mut pipe = std::fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(program.path("a.prom")).unwrap();
    let running = program.start();
    eventually(|| pipe.read(&mut [0]).is_ok_and(|count| count == 1));
    let running = running.resume().expect("taken");
    eventually(|| pipe.read_to_end(&mut Vec::new()).is_ok());
    drop(pipe);
    let ended = running.expect("flushed").resume().end();
    assert!(ended.status.success() && !ended.stderr.contains("panicked"), "{}", ended.stderr);
}
