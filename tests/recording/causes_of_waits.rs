//! Services on tokio's own locks, pools, channels and timers, none of which has a span.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use tokio::sync::{Mutex, RwLock, Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{Instrument, Span, error, info, info_span, trace, warn};
use tracing_latency::{Change, Finding, FindingKind as Kind, Format, Snapshot, timed};
use tracing_subscriber::prelude::*;

use crate::rig::{Rig, WAYS, Way, builder, ms};

const REQUESTS: u64 = 1500;

/// Differs from one request to the next, between half and one and a half times `millis`.
fn about(millis: u64, request: u64) -> Duration {
    ms(fastrand::Rng::with_seed(request ^ millis).u64(millis.div_ceil(2)..=3 * millis / 2))
}

async fn call(name: &'static str, time: Duration) {
    sleep(time).instrument(info_span!("span", otel.name = name)).await;
}

/// Serves requests, each `gap` after the one before, beside a `job`. The rig's clock follows tokio's.
fn serve_at<F: Future<Output = ()> + Send + 'static>(
    rig: &Rig,
    gap: impl Fn(u64) -> Duration,
    job: impl Future<Output = ()> + Send + 'static,
    handle: impl Fn(u64) -> F,
) -> Snapshot {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let ticking = rig.clone();
    rig.run(|| {
        runtime.block_on(async {
            tokio::spawn(job);
            tokio::spawn(async move {
                for tick in 1.. {
                    sleep(ms(1)).await;
                    ticking.pass(1);
                    if tick % 1000 == 0 {
                        ticking.recorder.last(Duration::ZERO);
                    }
                }
            });
            let mut requests = JoinSet::new();
            for request in 0..REQUESTS {
                sleep(gap(request)).await;
                requests.spawn(handle(request));
            }
            requests.join_all().await;
        });
    });
    rig.recorder.last(Duration::MAX)
}

fn serve<F: Future<Output = ()> + Send + 'static>(
    rig: &Rig,
    job: impl Future<Output = ()> + Send + 'static,
    handle: impl Fn(u64) -> F,
) -> Snapshot {
    serve_at(
        rig,
        |request| about(8, request),
        job,
        |request| {
            let span = info_span!("request");
            let handler = span.in_scope(|| handle(request));
            timed(span, handler)
        },
    )
}

fn rigs() -> [Rig; 2] {
    WAYS.map(|way| Rig::new(way, builder()))
}

fn written(snapshot: &Snapshot, format: Format) -> String {
    let mut out = Vec::new();
    snapshot.write(format, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

/// The finding is also there once the snapshot has been stored and merged.
#[track_caller]
fn finding(snapshot: &Snapshot, kind: Kind, subject: Option<&str>, text: &str) -> Finding {
    let mut merged = Snapshot::default();
    merged.merge(&Snapshot::from_json(written(snapshot, Format::Json)).unwrap());
    let [found, _] = [snapshot, &merged].map(|snapshot| {
        let all = snapshot.findings();
        let is_right = |it: &&Finding| {
            it.kind() == kind
                && subject.is_none_or(|_| it.subject() == subject)
                && it.text().contains(text)
        };
        all.iter().find(is_right).unwrap_or_else(|| panic!("{all:#?}")).clone()
    });
    found
}

#[track_caller]
fn assert_kinds(snapshot: &Snapshot, expected: &[Kind]) {
    let all = snapshot.findings();
    assert_eq!(Vec::from_iter(all.iter().map(Finding::kind)), expected, "{all:#?}");
}

fn rare_refresh(rig: &Rig) -> Snapshot {
    let lock = Arc::new(Mutex::new(()));
    serve(rig, async {}, |request| {
        let lock = lock.clone();
        let auth = async move {
            let _held = lock.lock().await;
            if request % 300 == 150 {
                call("fetch", about(200, request)).instrument(info_span!("refresh")).await;
            }
        };
        async move {
            auth.instrument(info_span!("auth")).await;
            call("db", about(4, request)).await;
        }
    })
}

#[test]
fn a_mutex_is_held_by_a_rare_request_and_not_by_the_waiter_before() {
    for rig in rigs() {
        let snapshot = rare_refresh(&rig);
        let text = "waiting in auth, held up by refresh, which was mostly in fetch";
        finding(&snapshot, Kind::Held, Some("refresh"), text);
        assert!(snapshot.findings().iter().all(|it| !it.text().contains("put a span")));
        let last = rig.recorder.last(Duration::from_secs(8));
        finding(&last, Kind::Held, Some("refresh"), text);
    }
}

/// Every second, a job has the write lock for a while.
fn locked_by_a_job(rig: &Rig) -> Snapshot {
    let lock = Arc::new(RwLock::new(()));
    let writer = lock.clone();
    let job = async move {
        for round in 0.. {
            sleep(about(1000, round)).await;
            let reindex = async {
                let _held = writer.write().await;
                call("scan", about(100, round)).await;
            };
            reindex.instrument(info_span!("reindex")).await;
        }
    };
    serve(rig, job, |request| {
        let lock = lock.clone();
        async move {
            async { drop(lock.read().await) }.instrument(info_span!("search")).await;
            call("db", about(4, request)).await;
        }
    })
}

#[test]
fn a_write_lock_is_held_by_a_job_which_is_then_no_mere_coincidence() {
    for rig in rigs() {
        let snapshot = locked_by_a_job(&rig);
        finding(
            &snapshot,
            Kind::Held,
            Some("reindex"),
            "in search, held up by reindex, which was mostly in scan",
        );
        assert_kinds(&snapshot, &[Kind::Held]);
    }
}

#[test]
fn a_waterfall_says_who_woke_a_step_and_perfetto_gets_an_arrow() {
    let snapshot = locked_by_a_job(&Rig::new(Way::Subscriber, builder()));
    assert!(written(&snapshot, Format::Markdown).contains("woken by scan"));

    let trace: serde_json::Value =
        serde_json::from_str(&written(&snapshot, Format::Trace)).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let slice_under = |phase: &str| {
        let end = events.iter().find(|it| it["ph"] == phase).unwrap();
        let at = end["ts"].as_f64().unwrap();
        let mut around = events.iter().filter(|it| it["ph"] == "X" && it["tid"] == end["tid"]);
        let covers = |it: &&serde_json::Value| {
            let start = it["ts"].as_f64().unwrap();
            (start..start + it["dur"].as_f64().unwrap()).contains(&at)
        };
        around.rfind(covers).unwrap()["name"].as_str().unwrap()
    };
    assert_eq!(["s", "f"].map(slice_under), ["reindex > scan", "search"]);
}

async fn query(pool: &Semaphore, time: Duration) {
    let query = async {
        let _connection = pool.acquire().await;
        call("execute", time).await;
    };
    query.instrument(info_span!("db_query")).await;
}

#[test]
fn a_pool_is_taken_by_one_route_and_has_its_size() {
    for rig in rigs() {
        let pool = Arc::new(Semaphore::new(4));
        let snapshot = serve(&rig, async {}, |request| {
            let pool = pool.clone();
            async move {
                if request % 250 == 100 {
                    let scan = || query(&pool, about(150, request));
                    let export = async { tokio::join!(scan(), scan(), scan(), scan()) };
                    export.instrument(info_span!("export")).await;
                } else {
                    query(&pool, about(4, request)).instrument(info_span!("cart")).await;
                }
            }
        });
        finding(&snapshot, Kind::Held, Some("export"), "db_query, held up by export");
        finding(&snapshot, Kind::Load, Some("execute"), "a pool or a limit of 4");
    }
}

/// Three handlers that share a pool. `list` has it for three times as long as the others do.
async fn handler(pool: Arc<Semaphore>, request: u64) {
    let (name, millis) = [("list", 12), ("get", 4), ("get", 4), ("put", 4), ("put", 4)]
        [fastrand::Rng::with_seed(request).usize(..5)];
    let span = info_span!("span", otel.name = name);
    query(&pool, about(millis, request)).instrument(span).await;
}

fn roots(snapshot: &Snapshot) -> Vec<String> {
    let mut all = Vec::from_iter(snapshot.findings().iter().map(|it| it.span().to_owned()));
    all.dedup();
    all
}

#[test]
fn a_pool_that_leaks_blames_no_route_and_is_one_incident() {
    let pool = Arc::new(Semaphore::new(4));
    let gap = |request| about(6, request);
    let snapshot = serve_at(&Rig::new(Way::Layer, builder()), gap, async {}, |request| {
        if [600, 700, 800].contains(&request) {
            pool.forget_permits(1);
        }
        timed(info_span!("request"), handler(pool.clone(), request))
    });
    finding(&snapshot, Kind::Held, None, "waiting in db_query, queued behind other calls");
    assert_eq!(roots(&snapshot), ["request"], "{:#?}", snapshot.findings());
}

#[test]
fn a_route_that_begins_to_hog_a_pool_is_the_cause_of_each_handlers_change() {
    let pool = Arc::new(Semaphore::new(2));
    let snapshot = serve(&Rig::new(Way::Layer, builder()), async {}, |request| {
        let pool = pool.clone();
        async move {
            if request % 20 == 0 {
                let time = about(if request < 900 { 4 } else { 200 }, request);
                query(&pool, time).instrument(info_span!("export")).await;
            } else {
                handler(pool, request).await;
            }
        }
    });
    finding(&snapshot, Kind::Held, Some("export"), "held up by export");
    assert!(snapshot.findings().iter().any(|it| it.began().is_some()));
    assert_eq!(roots(&snapshot), ["request"], "{:#?}", snapshot.findings());
}

/// As sqlx's is, the permit is given back by a task that is in no span.
#[test]
fn a_route_that_hogs_a_pool_and_wakes_nobody_is_a_coincidence() {
    let pool = Arc::new(Semaphore::new(1));
    let snapshot = serve(&Rig::new(Way::Layer, builder()), async {}, |request| {
        let pool = pool.clone();
        let (name, millis) = if request % 150 == 120 { ("export", 150) } else { ("cart", 1) };
        async move {
            let permit = pool.acquire_owned().await;
            sleep(about(millis, request)).await;
            tokio::spawn(async { (sleep(ms(1)).await, drop(permit)) });
        }
        .instrument(info_span!("span", otel.name = name))
    });
    finding(&snapshot, Kind::Overlap, Some("export"), "ran while export was open");
}

#[test]
fn a_holder_in_no_span_does_not_put_the_blame_on_the_first_waiter() {
    for seed in 0..4 {
        let pool = Arc::new(Semaphore::new(9));
        let taken = pool.clone();
        let job = async move {
            sleep(about(6000, seed)).await;
            let _all = taken.acquire_many(9).await;
            sleep(ms(500)).await;
        };
        let rig = Rig::new(Way::Layer, builder());
        let findings = serve(&rig, job, |request| handler(pool.clone(), request)).findings();
        let blames_a_call = |it: &Finding| it.text().contains("held up by");
        assert!(!findings.is_empty() && !findings.iter().any(blames_a_call), "{findings:#?}");
    }
}

#[test]
fn a_limit_inside_the_root_is_a_queue_and_blames_no_handler() {
    let (limit, pool) = (Arc::new(Semaphore::new(1)), Arc::new(Semaphore::new(9)));
    let gap = |request| about(5, request);
    let snapshot = serve_at(&Rig::new(Way::Layer, builder()), gap, async {}, |request| {
        let (limit, pool) = (limit.clone(), pool.clone());
        timed(info_span!("request"), async move {
            let _permit = limit.acquire().await;
            handler(pool, request).await;
        })
    });
    finding(&snapshot, Kind::Held, None, "waiting in request, queued behind other calls");
    assert!(snapshot.findings().iter().all(|it| !it.text().contains("held up by")));
}

#[test]
#[cfg(feature = "tokio")]
fn a_rare_handler_that_always_waits_for_a_batch_to_fill_is_held_by_it() {
    let (sender, mut receiver) = mpsc::unbounded_channel::<oneshot::Sender<()>>();
    let batcher = async move {
        while let Some(reply) = receiver.recv().await {
            sleep(ms(40)).await;
            call("flush", ms(2)).await;
            reply.send(()).unwrap();
        }
    };
    let pool = Arc::new(Semaphore::new(9));
    let snapshot = serve(&Rig::new(Way::Layer, builder()), batcher, |request| {
        let (sender, pool) = (sender.clone(), pool.clone());
        async move {
            if request % 12 == 0 {
                let (reply, done) = oneshot::channel();
                sender.send(reply).unwrap();
                done.instrument(info_span!("ingest")).await.unwrap();
            } else {
                handler(pool, request).await;
            }
        }
    });
    finding(
        &snapshot,
        Kind::Held,
        Some("flush"),
        "in ingest for their turn with flush, which itself takes at most ",
    );
}

#[test]
fn a_wait_before_the_handler_is_told_from_one_after_it() {
    for (before, after, text) in [(90, 0, "before its first child"), (0, 90, "outside any child")] {
        let snapshot = serve(&Rig::new(Way::Layer, builder()), async {}, |request| async move {
            let wait = |millis| sleep(about(if request % 40 == 0 { millis } else { 0 }, request));
            wait(before).await;
            call("upload", about(4, request)).await;
            wait(after).await;
        });
        finding(&snapshot, Kind::Waiting, Some("request"), text);
    }
}

#[test]
#[cfg(feature = "tokio")]
fn a_full_channel_is_held_by_its_consumer() {
    for rig in rigs() {
        let (sender, mut receiver) = mpsc::channel(4);
        let consumer = async move {
            while let Some(request) = receiver.recv().await {
                let millis = if request % 300 == 100 { 200 } else { 2 };
                call("flush", about(millis, request)).instrument(info_span!("consume")).await;
            }
        };
        let snapshot = serve(&rig, consumer, |request| {
            let sender = sender.clone();
            async move {
                sender.send(request).instrument(info_span!("enqueue")).await.unwrap();
                call("db", about(4, request)).await;
            }
        });
        finding(
            &snapshot,
            Kind::Held,
            Some("consume"),
            "in enqueue, held up by consume, which was mostly in flush",
        );
    }
}

#[test]
fn a_commit_that_follows_from_requests_holds_them_with_no_wrapper() {
    for rig in rigs() {
        let (sender, mut receiver) = mpsc::unbounded_channel::<(Span, oneshot::Sender<()>)>();
        let committer = async move {
            for round in 0.. {
                let (mut batch, mut replies) = (Vec::new(), Vec::new());
                receiver.recv_many(&mut batch, 100).await;
                let commit = info_span!("commit");
                for (request, reply) in batch {
                    commit.follows_from(&request);
                    replies.push(reply);
                }
                let millis = if round % 200 == 100 { 120 } else { 2 };
                call("fsync", about(millis, round)).instrument(commit).await;
                replies.into_iter().for_each(|reply| _ = reply.send(()));
            }
        };
        let snapshot = serve_at(
            &rig,
            |request| about(8, request),
            committer,
            |_| {
                let (sender, (reply, done), span) =
                    (sender.clone(), oneshot::channel(), info_span!("request"));
                sender.send((span.clone(), reply)).unwrap();
                async { done.await.unwrap() }.instrument(span)
            },
        );
        finding(
            &snapshot,
            Kind::Held,
            Some("commit"),
            "for commit, which follows from them and was mostly in fsync",
        );
    }
}

#[test]
fn a_timer_blames_no_call() {
    for rig in rigs() {
        let job = async {
            loop {
                call("tick", ms(3)).await;
            }
        };
        let snapshot = serve(&rig, job, |request| async move {
            call("db", about(if request % 40 == 0 { 120 } else { 4 }, request)).await;
        });
        assert_kinds(&snapshot, &[Kind::Child]);
    }
}

#[test]
fn a_call_that_is_refused_and_tried_again_has_its_warning_and_not_a_harmless_one() {
    for (way, fields) in
        [(Way::Layer, &["*"][..]), (Way::Subscriber, &["message"]), (Way::Layer, &["*", "message"])]
    {
        let rig = Rig::new(way, builder().fields(fields.iter().copied()));
        let snapshot = serve(&rig, async {}, |request| {
            let charge = async move {
                if request % 7 == 0 {
                    warn!(target: "noise", "an old client");
                }
                for _ in 0..if request % 40 == 0 { 2 } else { 0 } {
                    call("gateway", about(4, request)).await;
                    warn!(target: "pay", card = "4111", "declined");
                    sleep(about(50, request)).await;
                }
                call("gateway", about(4, request)).await;
            };
            charge.instrument(info_span!("charge"))
        });
        finding(&snapshot, Kind::Retries, Some("gateway"), "2 more times, after a pause");
        let event = finding(&snapshot, Kind::Event, None, "all logged WARN pay (tests/recording/");
        assert_kinds(&snapshot, &[Kind::Retries, Kind::Event]);
        assert!(written(&snapshot, Format::Markdown).contains("WARN pay ×2"));
        let stored = written(&snapshot, Format::Json);
        let is_shown = [event.text(), &stored].map(|text| text.contains("declined"));
        assert_eq!(is_shown, [fields.contains(&"message"); 2]);
        assert!(!stored.contains("\"card\""));
    }
}

#[test]
fn calls_that_hang_until_a_timeout_pile_up_there() {
    for rig in rigs() {
        let snapshot = serve(&rig, async {}, |request| {
            let time = about(if request % 33 == 0 { 5000 } else { 10 }, request);
            async move { _ = timeout(ms(150), sleep(time)).await }
                .instrument(info_span!("recommend"))
        });
        finding(
            &snapshot,
            Kind::Ceiling,
            Some("recommend"),
            "46 calls of recommend (3.1%) pile up at 15",
        );
    }
}

#[test]
fn a_first_try_that_times_out_adds_a_fixed_amount() {
    let snapshot = serve(&Rig::new(Way::Subscriber, builder()), async {}, |request| {
        call("resolve", about(20, request) + ms(if request % 33 == 0 { 300 } else { 0 }))
    });
    finding(
        &snapshot,
        Kind::Ceiling,
        Some("resolve"),
        "ms more than usual: that looks like a timeout",
    );
}

#[test]
fn events_with_durations_are_calls_once_their_target_is_named() {
    for rig in rigs() {
        let recorder = rig.recorder.clone();
        let snapshot = serve(&rig, async {}, |request| {
            if request == 500 {
                recorder.set(Change::new().events("warn,sql=trace")).unwrap();
            }
            async move {
                let waited = about(if request % 40 == 0 { 100 } else { 1 }, request);
                sleep(waited).await;
                trace!(target: "sql::acquire", acquired_after_secs = waited.as_secs_f64());
                sleep(ms(3)).await;
                trace!(target: "sql::query", elapsed = ?ms(3));
                trace!(target: "other", elapsed_ms = 3);
            }
        });
        let queries = snapshot.get("sql::query").unwrap();
        assert!((1000..1010).contains(&queries.completed()) && queries.wall().max() == Some(ms(3)));
        assert!(snapshot.get("other").is_none());
        finding(&rig.recorder.last(Duration::from_secs(6)), Kind::Child, Some("sql::acquire"), "");
    }
}

#[test]
fn a_route_that_fails_has_its_commonest_errors_and_their_start() {
    let rig = Rig::new(Way::Layer, builder().fields(["message"]));
    let snapshot = serve(&rig, async {}, |request| async move {
        let is_broken = request % 10 == 0 && request >= 500;
        let pay = async {
            sleep(about(4, request)).await;
            if is_broken {
                error!(target: "bank", "no certificate");
            }
        };
        pay.instrument(info_span!(
            "span",
            otel.name = if request % 10 == 0 { "pay" } else { "cart" }
        ))
        .await;
        if is_broken {
            error!(target: "server", "status 500");
        }
    });
    let failed = finding(
        &snapshot,
        Kind::Failed,
        Some("pay"),
        "100 of 150 calls of pay failed (67%). ERROR bank (",
    );
    assert!(failed.text().contains("100 times since ") && failed.text().contains("no certificate"));
    let start_us = serde_json::to_value(&snapshot).unwrap()["start_unix_us"].as_u64().unwrap();
    let since = failed
        .began()
        .unwrap()
        .duration_since(UNIX_EPOCH + Duration::from_micros(start_us))
        .unwrap();
    assert!((3500..5000).contains(&since.as_millis()), "{since:?}");
}

#[test]
fn a_log_line_that_blocks_is_named() {
    /// Takes a while for each line that says `full`.
    struct Pipe(Rig);
    impl std::io::Write for Pipe {
        fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
            self.0.pass(if line.ends_with(b"full\n") { 80 } else { 0 });
            Ok(line.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut rig = Rig::new(Way::Layer, builder());
    let log =
        tracing_subscriber::fmt::layer().with_writer(std::sync::Mutex::new(Pipe(rig.clone())));
    rig.dispatch = tracing_subscriber::registry().with(log).with(rig.recorder.layer()).into();
    let snapshot = serve(&rig, async {}, |request| {
        let product = async move {
            info!(target: "shop", "{}", if request % 50 == 0 { "full" } else { "empty" });
            sleep(about(2, request)).await;
        };
        product.instrument(info_span!("product"))
    });
    finding(
        &snapshot,
        Kind::Blocked,
        Some("product"),
        "in product, writing the log line INFO shop (",
    );
}

#[test]
fn a_burst_of_traffic_is_named_with_what_it_filled() {
    let (rig, pool) = (Rig::new(Way::Subscriber, builder()), Arc::new(Semaphore::new(4)));
    let gap = |request| if request % 500 < 350 { about(12, request) } else { ms(1) };
    let snapshot = serve_at(&rig, gap, async {}, |request| {
        let pool = pool.clone();
        timed(info_span!("request"), async move { query(&pool, about(10, request)).await })
    });
    finding(&snapshot, Kind::Load, None, "began in a burst of traffic");
    finding(&snapshot, Kind::Held, None, "waiting in db_query, queued behind other calls");
    finding(&snapshot, Kind::Load, Some("execute"), "4 calls of execute were open at once");
    assert!(snapshot.findings().iter().all(|it| !it.text().contains("clients wait")));
}

#[test]
fn only_under_a_limit_that_is_reached_do_clients_wait_longer() {
    for limit in [4, 100] {
        let (rig, permits) =
            (Rig::new(Way::Subscriber, builder()), Arc::new(Semaphore::new(limit)));
        let snapshot = serve_at(
            &rig,
            |request| about(10, request),
            async {},
            |request| {
                let permits = permits.clone();
                async move {
                    let _permit = permits.acquire().await;
                    timed(info_span!("request"), call("db", about(60, request))).await;
                }
            },
        );
        if limit == 4 {
            let load =
                finding(&snapshot, Kind::Load, Some("request"), "4 calls of request were open");
            assert!(load.text().contains("clients wait longer"));
        } else {
            assert!(snapshot.findings().iter().all(|it| it.kind() == Kind::Child));
        }
    }
}

#[test]
fn clients_wait_longer_if_the_workers_were_saturated_for_many_calls() {
    let snapshot = serve(&Rig::new(Way::Layer, builder()), async {}, |it| call("db", about(4, it)));
    let with_saturated = |calls: u64| {
        let mut stored = serde_json::to_value(&snapshot).unwrap();
        stored["paths"][0]["tallies"]["saturated_calls"] = calls.into();
        Snapshot::from_json(stored.to_string()).unwrap()
    };
    let text = "60% of the calls of request ran while the workers were saturated";
    assert!(finding(&with_saturated(900), Kind::Load, None, text).text().contains("clients wait"));
    assert!(with_saturated(30).findings().iter().all(|it| it.kind() != Kind::Load));
}

#[test]
#[cfg(feature = "tower")]
fn a_body_that_is_read_slowly_is_told_from_its_handler() {
    use http_body_util::BodyExt;
    use tracing_latency::tower::RequestLayer;

    let page = axum::routing::get(async || (call("render", ms(3)).await, "a page").1);
    let app = axum::Router::new().route("/", page).layer(RequestLayer::with_path());
    let snapshot = serve_at(
        &Rig::new(Way::Layer, builder()),
        |it| about(8, it),
        async {},
        |request| {
            let mut app = app.clone();
            async move {
                let asked =
                    tower_service::Service::call(&mut app, http::Request::new(String::new()));
                let body = asked.await.unwrap().into_body();
                sleep(about(if request % 40 == 0 { 200 } else { 0 }, request)).await;
                body.collect().await.unwrap();
            }
        },
    );
    finding(
        &snapshot,
        Kind::Waiting,
        Some("request"),
        "sending the body, after the handler had returned",
    );
    assert_kinds(&snapshot, &[Kind::Waiting]);
    assert!(written(&snapshot, Format::Markdown).contains("sending the body"));
}
