//! With 10,000 routes, no answer takes as much as the recorder's own budget, however it is read.

use std::io::Write;

use crate::child::{Program, program};
use crate::local_socket_does_no_harm as local;
#[cfg(feature = "http")]
use crate::served_over_http::{Server, get};

tests! {
    #[cfg(feature = "http")]
    a_scrape_and_clients_that_do_not_read,
    #[cfg(feature = "http")]
    the_other_pages,
    the_local_socket,
}

const BUDGET_MIB: u64 = 64;

fn many_routes() -> Program {
    program("init routes:10000 say:ready wait").set("GROUP_BY", "route")
}

/// A process's resident size before it was asked anything.
struct Before(u32, u64);

impl Before {
    fn of(pid: u32) -> Self {
        Self(pid, mib(pid, "VmRSS:"))
    }

    #[track_caller]
    fn assert_peak_is_within_budget(&self, after: &str) {
        let more = mib(self.0, "VmHWM:").saturating_sub(self.1);
        println!("{after}: {more} MiB more");
        assert!(more < BUDGET_MIB, "{after}: {more} MiB more");
    }
}

fn mib(pid: u32, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kib = status.split_once(field).unwrap().1.split_whitespace().next().unwrap();
    kib.parse::<u64>().unwrap() >> 10
}

/// A client that has seen its answer begin, and reads no more of it.
#[cfg(feature = "http")]
fn stuck_on(server: &Server, request: &str) -> std::net::TcpStream {
    let client = server.send(request);
    assert_eq!(client.peek(&mut [0]).unwrap(), 1);
    client
}

#[cfg(feature = "http")]
fn a_scrape_and_clients_that_do_not_read() {
    let server = Server::start(many_routes());
    let before = Before::of(server.0.pid());
    let _stuck = [(); 4].map(|()| stuck_on(&server, &get("/metrics")));
    before.assert_peak_is_within_budget("four that do not read text");
    let _stuck = stuck_on(&server, "GET /metrics HTTP/1.1\r\nHost: localhost\r\nAccept: application/vnd.google.protobuf\r\n\r\n");
    before.assert_peak_is_within_budget("one that does not read protobuf");
    let page = server.get("/metrics");
    assert_eq!(page.matches("\ntracing_latency_calls_total{").count(), 10_000);
    assert!(page.len() as u64 > BUDGET_MIB << 20);
    before.assert_peak_is_within_budget("a scrape");
}

#[cfg(feature = "http")]
fn the_other_pages() {
    let server = Server::start(many_routes());
    let before = Before::of(server.0.pid());
    let _stuck = stuck_on(&server, &get("/snapshot"));
    for page in ["/snapshot?last=1h", "/findings", "/"] {
        server.get(page);
        before.assert_peak_is_within_budget(page);
    }
}

fn the_local_socket() {
    let running = many_routes().start().expect("ready");
    let before = Before::of(running.pid());
    let request = local::request(&running, serde_json::json!({ "snapshot": { "last": null, "with_past": true } }));
    let _stuck = [(); 4].map(|()| {
        let mut client = local::connect(&running);
        client.write_all(request.as_bytes()).unwrap();
        std::io::Read::read_exact(&mut client, &mut [0]).unwrap();
        client
    });
    before.assert_peak_is_within_budget("four that do not read a snapshot");
}
