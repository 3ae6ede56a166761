//! How many descriptors each setting holds, against a program in which we are switched off.

use crate::child::{Program, Running, program};
use crate::local_socket_does_no_harm as local;

tests! {
    files_hold_none_and_each_listener_one,
    clients_of_the_local_socket_hold_at_most_16,
    #[cfg(feature = "http")]
    clients_of_the_port_hold_at_most_32,
}

/// The least of a few looks, since a file in `/proc` may be open for a moment.
fn held(running: &Running) -> usize {
    let look = |_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        std::fs::read_dir(format!("/proc/{}/fd", running.pid())).unwrap().count()
    };
    (0..5).map(look).min().unwrap()
}

fn idle() -> Program {
    program("init work:3 flush flush say:ready wait")
}

fn held_by(program: Program) -> usize {
    held(&program.start().expect("ready"))
}

fn files_hold_none_and_each_listener_one() {
    let off = held_by(idle().switch("0"));
    assert_eq!(held_by(idle().set("ATTACH", "off").set("OUTPUT", "a.json,a.hlog,a.prom")), off);
    assert_eq!(held_by(idle()), off + 1);
    assert_eq!(held_by(idle().switch("standby")), off + 1);
    #[cfg(feature = "http")]
    assert_eq!(held_by(idle().set("LISTEN", "127.0.0.1:0")), off + 2);
}

fn clients_of_the_local_socket_hold_at_most_16() {
    let (off, running) = (held_by(idle().switch("0")), idle().start().expect("ready"));
    let _silent = Vec::from_iter((0..60).map(|_| local::connect(&running)));
    local::error_for(&running, b"\n");
    assert!(held(&running) <= off + 1 + 16);
}

#[cfg(feature = "http")]
fn clients_of_the_port_hold_at_most_32() {
    let (off, server) = (held_by(idle().switch("0")), crate::served_over_http::Server::start(idle()));
    let _silent = Vec::from_iter((0..100).map(|_| server.send("")));
    server.get("/metrics");
    assert!(held(&server.0) <= off + 2 + 32);
}
