use std::cell::Cell;
use std::rc::Rc;

use fastrand::Rng;
use tracing::{Instrument, info_span};

use super::simulated::{MS, Machine};
use crate::{Builder, FindingKind as Kind, Format, Recorder, Snapshot, timed};

const SECONDS: u64 = 20;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Planted {
    Query,
    Together,
    ManyQueries,
    Compute,
    Tenant,
    Payload,
    Pool,
    Mutex,
    #[cfg(feature = "tokio")]
    Sleep,
    #[cfg(feature = "tokio")]
    SharedSleep,
    #[cfg(feature = "tokio")]
    Unspanned,
    #[cfg(feature = "tokio")]
    BesideBlocking,
    Rivals,
    GiveUp,
    Wait,
    Nothing,
}

struct Service {
    machine: Rc<Machine>,
    planted: Planted,
    delay: u64,
    pool_free_at: Cell<u64>,
    mutex_free_at: Cell<u64>,
}

impl Service {
    fn start(planted: Planted, seed: u64, builder: Builder) -> Rc<Machine> {
        let (machine, mut random) = (Machine::new(builder), Rng::with_seed(seed));
        let (delay, (pool_free_at, mutex_free_at)) =
            (random.u64(50 * MS..150 * MS), <_>::default());
        let service =
            Rc::new(Self { machine: machine.clone(), planted, delay, pool_free_at, mutex_free_at });
        let mut arrivals = |mean_ms: u64| {
            let later = |at: &u64| Some(at + random.u64(1..2 * mean_ms * MS));
            let all = std::iter::successors(Some(0), later).skip(1);
            Vec::from_iter(all.take_while(|&at| at < SECONDS * 1000 * MS))
        };
        for at in arrivals(if planted == Planted::Tenant { 4 } else { 10 }) {
            machine.spawn_at(at, service.clone().serve(Rng::with_seed(seed ^ at)));
        }
        for job in 0..3 {
            arrivals(1500)
                .into_iter()
                .for_each(|at| machine.spawn_at(at, service.clone().job(job)));
        }
        machine
    }

    async fn serve(self: Rc<Self>, mut random: Rng) {
        let (tenant, picked) = (random.u32(..500), random.u32(..50) == 0);
        let is_large =
            if self.planted == Planted::Payload { picked } else { random.u32(..50) == 0 };
        let bytes = if is_large { random.u32(100_000..900_000) } else { random.u32(200..9000) };
        let picked = if self.planted == Planted::Tenant { tenant == 88 } else { picked };
        let request =
            info_span!("request", id = self.machine.now(), tenant, bytes, region = tenant % 3);
        let handled = timed(request, self.handle(random, picked));
        let patience = if self.planted == Planted::GiveUp { self.delay } else { u64::MAX / 2 };
        tokio::select! { biased; () = self.machine.sleep(patience) => {}, () = handled => {} }
    }

    async fn handle(&self, mut random: Rng, picked: bool) {
        use Planted::*;
        let machine = &self.machine;
        let extra = |of| if picked && self.planted == of { self.delay } else { 0 };
        let mut about = |ns: u64| random.u64(ns / 2..3 * ns / 2);
        let call = async |span, ns| machine.sleep(ns).instrument(span).await;
        let query =
            |span, ns| call(span, ns + self.pool_free_at.get().saturating_sub(machine.now()));

        let locked = self.mutex_free_at.get().saturating_sub(machine.now());
        info_span!("cache").in_scope(|| machine.block(locked));
        query(info_span!("user"), about(2 * MS) + extra(Query) + extra(Tenant)).await;
        for _ in 0..if extra(ManyQueries) > 0 { 150 } else { 1 } {
            query(info_span!("item"), about(MS) + extra(Payload)).await;
        }
        let (other, ns) = (machine.clone(), about(20 * MS) + 2 * extra(Wait));
        machine.spawn_at(0, async move { other.sleep(ns).await }.instrument(info_span!("audit")));
        machine.sleep(extra(Wait)).await;
        tokio::join!(
            call(info_span!("price"), about(3 * MS) + extra(Together) / 2),
            call(info_span!("stock"), about(3 * MS) + extra(Together) + 20 * extra(GiveUp)),
        );
        info_span!("render").in_scope(|| machine.compute(about(MS / 5) + extra(Compute) / 4));
    }

    async fn job(self: Rc<Self>, number: u32) {
        let (machine, until) = (&self.machine, self.machine.now() + self.delay);
        let span = match (number, self.planted) {
            (0, Planted::Pool) => (self.pool_free_at.set(until), info_span!("reindex")).1,
            (0, Planted::Mutex) => (self.mutex_free_at.set(until), info_span!("refresh")).1,
            (0, Planted::Rivals) => {
                return info_span!("tick").in_scope(|| machine.starve(self.delay));
            }
            #[cfg(feature = "tokio")]
            (0, Planted::Sleep) => {
                let flush = async { info_span!("write").in_scope(|| machine.block(self.delay)) };
                return flush.instrument(info_span!("flush")).await;
            }
            #[cfg(feature = "tokio")]
            (0, Planted::SharedSleep) => {
                let flush = async { info_span!("cache").in_scope(|| machine.block(self.delay)) };
                return flush.instrument(info_span!("flush")).await;
            }
            #[cfg(feature = "tokio")]
            (0, Planted::Unspanned) => return machine.block(self.delay),
            #[cfg(feature = "tokio")]
            (0, Planted::BesideBlocking) => {
                return machine.block_beside(info_span!("compress"), self.delay);
            }
            (1, _) => info_span!("backup"),
            _ => info_span!("report"),
        };
        machine.sleep(self.delay).instrument(span).await;
    }
}

fn run(planted: Planted, seed: u64, builder: Builder) -> Snapshot {
    let machine = Service::start(planted, seed, builder);
    machine.run_until(u64::MAX);
    machine.recorder.snapshot()
}

fn with_fields() -> Builder {
    Recorder::builder().fields(["*"])
}

fn table(snapshot: &Snapshot) -> String {
    let mut out = Vec::new();
    snapshot.write(Format::Text, &mut out).unwrap();
    String::from_utf8(out).unwrap().replace("\n  ", " ")
}

/// Each subject starts with the text that is given.
#[track_caller]
fn assert_leads_with(snapshot: &Snapshot, expected: &[(Kind, &str)]) {
    let mut found = snapshot.findings();
    found.retain(|it| it.span() == "request");
    let is_right = |(at, &(kind, subject)): (usize, &(Kind, &str))| {
        found.get(at).is_some_and(|it| {
            let named = it.subject().unwrap_or_default();
            it.kind() == kind
                && named.starts_with(subject)
                && named.is_empty() == subject.is_empty()
        })
    };
    assert!(expected.iter().enumerate().all(is_right), "no {expected:?} in\n{}", table(snapshot));
}

/// With several seeds, and then as well after being stored and merged. Gives one table.
#[track_caller]
fn finds(planted: Planted, expected: &[(Kind, &str)]) -> String {
    let mut merged = Snapshot::default();
    for seed in 0..3 {
        let snapshot = run(planted, seed, with_fields());
        assert_leads_with(&snapshot, expected);
        merged.merge(&Snapshot::from_json(serde_json::to_vec(&snapshot).unwrap()).unwrap());
    }
    assert_leads_with(&merged, expected);
    table(&merged)
}

#[test]
fn a_slow_query() {
    finds(Planted::Query, &[(Kind::Child, "user")]);
}

#[test]
fn the_longer_of_two_children() {
    let table = finds(Planted::Together, &[(Kind::Child, "stock")]);
    assert!(!table.contains("in price"), "{table}");
    // In a usual call it is often not on the critical path, so its time there would mislead.
    assert!(table.contains("ms more than in usual calls") && !table.contains("a usual"), "{table}");
}

#[test]
fn many_queries_with_both_counts() {
    let table = finds(Planted::ManyQueries, &[(Kind::Calls, "item")]);
    assert!(table.contains("calling item 150 times, against a usual 1"), "{table}");
}

#[test]
fn computing() {
    let table = finds(Planted::Compute, &[(Kind::Cpu, "render")]);
    assert!(!table.contains("in audit"), "{table}");
    assert!(
        ["19", "20"].iter().any(|us| table.contains(&format!("against a usual {us}"))),
        "{table}"
    );
}

#[test]
fn one_tenant_of_500_and_not_its_region() {
    finds(Planted::Tenant, &[(Kind::Field, "tenant=88"), (Kind::Child, "user")]);
}

/// The subject of the `field` finding, where `slow` gives the tenant and the milliseconds of each
/// of 20 slow calls. The others are of tenants below 480.
fn field_among(slow: impl Fn(u64) -> (u64, u64)) -> Option<String> {
    let (machine, mut random) = (Machine::new(with_fields()), Rng::with_seed(0));
    for call in 0..2000 {
        let (tenant, ms) = if call % 100 == 0 { slow(call / 100) } else { (random.u64(..480), 1) };
        let other = machine.clone();
        machine.spawn_at(call * 100 * MS, async move {
            other.sleep(ms * MS).instrument(info_span!("request", tenant)).await;
        });
    }
    machine.run_until(u64::MAX);
    let findings = machine.recorder.snapshot().findings();
    findings.iter().find(|it| it.kind() == Kind::Field)?.subject().map(String::from)
}

#[test]
fn one_value_and_not_the_range_that_unlucky_neighbours_make_with_it() {
    let found = field_among(|nth| match nth {
        0..6 => (489, 61),
        6..9 => (486 + nth, 45),
        _ => (nth, 46),
    });
    assert_eq!(found.as_deref(), Some("tenant=489"));
}

#[test]
fn a_range_and_not_its_commonest_value() {
    let found = field_among(|nth| (if nth < 12 { 500 } else { 600 }, 50));
    assert_eq!(found.as_deref(), Some("tenant=500.."));
}

#[test]
fn a_range_and_not_its_least_value_which_half_of_the_slow_calls_have() {
    let found = field_among(|nth| (if nth < 17 { 500 } else { 484 + nth }, 50));
    assert_eq!(found.as_deref(), Some("tenant=500.."));
}

#[test]
fn large_payloads() {
    let table = finds(Planted::Payload, &[(Kind::Field, "bytes="), (Kind::Child, "item")]);
    assert!(table.contains(" or more, against "), "{table}");
}

#[test]
fn a_job_that_takes_the_pool() {
    finds(Planted::Pool, &[(Kind::Overlap, "reindex")]);
}

#[test]
#[cfg(feature = "tokio")]
fn a_job_that_holds_a_mutex() {
    finds(Planted::Mutex, &[(Kind::Blocked, "cache"), (Kind::Overlap, "refresh")]);
}

#[test]
#[cfg(not(feature = "tokio"))]
fn a_job_that_holds_a_mutex() {
    let findings = run(Planted::Mutex, 0, with_fields()).findings();
    let about_requests = findings.iter().filter(|it| it.span() == "request");
    assert!(about_requests.take(2).any(|it| it.subject() == Some("refresh")), "{findings:#?}");
}

#[test]
#[cfg(feature = "tokio")]
fn a_span_that_sleeps_on_the_worker_and_not_its_async_parent() {
    finds(Planted::Sleep, &[(Kind::Executor, "write")]);
}

#[test]
#[cfg(feature = "tokio")]
fn a_function_that_blocks_only_under_a_job_is_not_blamed_where_requests_call_it() {
    let table = finds(Planted::SharedSleep, &[(Kind::Executor, "cache")]);
    assert!(!table.contains("spent blocked in"), "{table}");
}

#[test]
#[cfg(feature = "tokio")]
fn a_task_with_no_span_that_does() {
    finds(Planted::Unspanned, &[(Kind::Executor, "")]);
}

#[test]
#[cfg(feature = "tokio")]
fn a_span_in_spawn_blocking_is_not_blamed_for_a_stall_that_begins_with_it() {
    let found = run(Planted::BesideBlocking, 0, with_fields()).findings();
    let stalls = Vec::from_iter(found.iter().filter(|it| it.kind() == Kind::Executor));
    assert!(!stalls.is_empty() && stalls.iter().all(|it| it.subject().is_none()), "{found:#?}");
}

#[test]
#[cfg(feature = "tokio")]
fn a_rare_stall_and_not_the_span_that_waited_in_it_unless_it_could_be_a_hiccup() {
    let first_finding = |stalls: u64, in_span: bool| {
        let machine = Machine::new(Recorder::builder());
        for call in 0..1000 {
            let other = machine.clone();
            machine.spawn_at(call * MS, async move {
                let query = async { other.sleep(10 * MS).instrument(info_span!("query")).await };
                query.instrument(info_span!("request")).await;
            });
        }
        for nth in 1..=stalls {
            let other = machine.clone();
            machine.spawn_at(nth * 400 * MS, async move {
                let _entered = in_span.then(|| info_span!("write").entered());
                other.block(70 * MS);
            });
        }
        machine.run_until(u64::MAX);
        let findings = machine.recorder.snapshot().findings();
        findings.iter().find(|it| it.span() == "request").map(|it| it.kind())
    };
    assert_eq!(first_finding(1, true), Some(Kind::Executor));
    assert_eq!(first_finding(2, false), Some(Kind::Executor));
    assert_eq!(first_finding(1, false), Some(Kind::Child));
}

#[test]
fn rivals_for_the_cpu() {
    finds(Planted::Rivals, &[(Kind::Starved, "")]);
}

#[test]
fn clients_that_give_up_and_where() {
    finds(Planted::GiveUp, &[(Kind::Cancelled, "stock")]);
}

#[test]
fn a_wait_outside_any_span_and_not_the_task_beside_it() {
    let table = finds(Planted::Wait, &[(Kind::Waiting, "request")]);
    assert!(!table.contains("in audit"), "{table}");
}

#[test]
fn a_healthy_service_raises_no_alarm() {
    for seed in 0..20 {
        let snapshot = run(Planted::Nothing, seed, with_fields());
        let is_plain = snapshot.findings().iter().all(|it| it.kind() == Kind::Child);
        assert!(is_plain, "seed {seed}:\n{}", table(&snapshot));
    }
}

#[test]
fn a_cause_is_found_in_the_difference_of_two_snapshots() {
    let machine = Service::start(Planted::Pool, 0, with_fields());
    machine.run_until(SECONDS * 1000 * MS / 4);
    let before = machine.recorder.snapshot();
    machine.run_until(u64::MAX);
    let later = machine.recorder.snapshot().subtract(&before).unwrap();
    assert_leads_with(&later, &[(Kind::Overlap, "reindex")]);
}

#[test]
fn without_fields_their_names_are_offered_and_no_value_is_kept() {
    let snapshot = run(Planted::Tenant, 0, Recorder::builder());
    let table = table(&snapshot);
    assert!(table.contains("set TRACING_LATENCY_FIELDS=bytes,id,region,tenant "), "{table}");
    assert!(snapshot.paths.iter().flat_map(|it| &it.examples).all(|it| it.fields.is_empty()));
}
