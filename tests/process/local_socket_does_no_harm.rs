//! The socket itself, with clients that do not behave.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

use serde_json::{Value, json};

use crate::child::{Running, program};

tests! {
    only_a_global_recorder_that_is_on_has_one,
    it_survives_neither_fork_nor_exec_nor_sigkill,
    nonsense_is_refused_with_a_reason,
    silent_and_slow_clients_lock_nobody_out,
    a_program_with_no_descriptor_left_goes_on,
}

/// A listing can miss a socket, if another closes meanwhile.
pub fn names(pid: u32) -> BTreeSet<String> {
    let all = [(); 3].map(|()| std::fs::read("/proc/net/unix").unwrap()).concat();
    let all = String::from_utf8_lossy(&all);
    let names = all.split_whitespace().filter(|it| it.starts_with(&format!("@tracing-latency/{pid}/")));
    names.map(|name| name[1..].to_owned()).collect()
}

pub fn connect(to: &Running) -> UnixStream {
    let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(names(to.pid()).first().unwrap()).unwrap()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(50))).unwrap();
    stream
}

pub fn request(to: &Running, ask: Value) -> String {
    let key = loop {
        let threads = std::fs::read_dir(format!("/proc/{}/task", to.pid())).unwrap().flatten();
        let mut names = threads.flat_map(|it| std::fs::read_to_string(it.path().join("comm")));
        // A listing can miss a thread, if another ends meanwhile.
        if let Some(key) = names.find_map(|name| Some(name.strip_prefix("latency:")?.trim().to_owned())) {
            break key;
        }
    };
    format!("{}\n", json!({ "key": key, "ask": ask }))
}

/// The error of the reply, which is empty for a success.
pub fn error_for(to: &Running, request: &[u8]) -> String {
    let (mut stream, mut line) = (connect(to), String::new());
    let _ = stream.write_all(request);
    BufReader::new(stream).read_line(&mut line).unwrap();
    serde_json::from_str::<Value>(&line).unwrap()["error"].as_str().unwrap_or_default().to_owned()
}

fn only_a_global_recorder_that_is_on_has_one() {
    let sockets = |program: crate::child::Program| program.run().stdout.lines().last().unwrap().to_owned();
    assert_eq!(sockets(program("init sockets")), "sockets 1");
    assert_eq!(sockets(program("layer sockets").switch(" Standby")), "sockets 1");
    assert_eq!(sockets(program("init sockets").switch("0")), "sockets 0");
    assert_eq!(sockets(program("init sockets").set("ATTACH", "OFF")), "sockets 0");
    assert_eq!(sockets(program("private sockets")), "sockets 0");
}

fn it_survives_neither_fork_nor_exec_nor_sigkill() {
    let ended = program("init fork:sockets sockets exec:sockets").run();
    assert_eq!(ended.stdout, "sockets 0\nchild: exit status: 0\nsockets 1\nsockets 0\n");

    let running = program("init say:ready wait").start().expect("ready");
    assert_eq!(names(running.pid()).len(), 1);
    let ended = running.signal(libc::SIGKILL).end();
    assert!(names(ended.pid).is_empty() && ended.files().is_empty());
}

fn nonsense_is_refused_with_a_reason() {
    let running = program("init work:3 say:ready wait").start().expect("ready");
    let later = json!({ "snapshot": { "last": null, "with_past": false, "of_a_later_release": 1 } });
    let unknown = format!("it has tracing-latency {}, which does not know", env!("CARGO_PKG_VERSION"));
    for (request, cause) in [
        (b"GET / HTTP/1.1\r\n".to_vec(), "no request"),
        (vec![0xff, 0, b'\n'], "no request"),
        (vec![b'['; 100_000], "at most 65536 bytes"),
        (b"{\"key\":\"guessed\",\"ask\":{\"status\":{}}}\n".to_vec(), "can see it in /proc"),
        (request(&running, json!({ "dance": {} })).into(), &unknown),
        (request(&running, later).into(), &unknown),
        (request(&running, json!({ "trace": { "length": { "secs": u64::MAX, "nanos": 0 } } })).into(), "at most 60 s"),
    ] {
        let error = error_for(&running, &request);
        assert!(error.contains(cause), "no {cause:?} in {error:?}");
    }
    let ended = running.resume().end();
    assert_eq!((ended.tables(), ended.warnings()), (vec![3], vec![]));
}

fn silent_and_slow_clients_lock_nobody_out() {
    // Its snapshot is far more than a socket holds.
    let running = program("deadline_ms:100000 init routes:4000 say:ready wait").set("GROUP_BY", "route").start().expect("ready");
    let snapshot = request(&running, json!({ "snapshot": { "last": null, "with_past": false } }));
    let rude = Vec::from_iter((0..60).map(|number| {
        let mut stream = connect(&running);
        let _ = stream.write_all(&snapshot.as_bytes()[..[0, 9, snapshot.len()][number % 3]]);
        stream
    }));
    assert_eq!(error_for(&running, snapshot.as_bytes()), "");
    assert_eq!(running.resume().end().tables(), [4000]);
    drop(rude);
}

fn a_program_with_no_descriptor_left_goes_on() {
    let running = program("init use_up_descriptors say:ready wait work:2").start().expect("ready");
    let _queued = connect(&running);
    assert_eq!(running.resume().end().tables(), [2]);
}
