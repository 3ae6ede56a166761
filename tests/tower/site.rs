//! The server, and its clients.

use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::routing::get;
use http::{Request, Response, StatusCode, header};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinHandle;
use tracing::{Dispatch, Instrument, info_span, instrument};
use tracing_latency::{ManualClock, Recorder};
use tracing_subscriber::prelude::*;

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Clone)]
pub struct Site {
    pub recorder: Recorder,
    pub clock: ManualClock,
    address: SocketAddr,
    pub http2: bool,
    /// A handler is waiting for what never comes.
    pub stuck: Arc<Notify>,
    /// Lets the tasks that handlers spawn go on.
    pub go_on: Arc<Notify>,
    /// The server's end of the latest streamed body.
    chunks: Arc<std::sync::Mutex<Option<mpsc::UnboundedSender<Chunk>>>>,
}

pub type Chunk = Result<&'static str, std::io::Error>;

struct Streamed(mpsc::UnboundedReceiver<Chunk>);

impl hyper::body::Body for Streamed {
    type Data = Bytes;
    type Error = std::io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<std::io::Result<Frame<Bytes>>>> {
        self.0.poll_recv(context).map_ok(|text| Frame::data(text.into()))
    }
}

#[instrument(skip_all)]
async fn query(site: Site) {
    site.stuck.notify_one();
    std::future::pending().await
}

fn routes(site: Site) -> Router {
    let stream = |State(site): State<Site>| {
        let (sender, receiver) = mpsc::unbounded_channel();
        *site.chunks.lock().unwrap() = Some(sender);
        Body::new(Streamed(receiver))
    };
    let events = async move |site: State<Site>| {
        site.clock.advance(ms(7));
        ([(header::CONTENT_TYPE, "Text/Event-Stream; charset=utf-8")], stream(site))
    };
    let spawn = async |State(site): State<Site>| {
        site.clock.advance(ms(3));
        let wait = || site.go_on.clone().notified_owned();
        tokio::spawn(wait().instrument(info_span!("audit")));
        let wait = wait();
        tokio::spawn(
            async {
                wait.await;
                info_span!("pooled").in_scope(|| ())
            }
            .in_current_span(),
        );
    };
    Router::new()
        .route(
            "/users/{id}",
            get(async |State(site): State<Site>| (site.clock.advance(ms(2)), "hello").1),
        )
        .route("/stuck", get(async |State(site)| query(site).await))
        .route(
            "/bare",
            get(async |State(site): State<Site>| {
                site.stuck.notify_one();
                std::future::pending::<()>().await;
            }),
        )
        .route(
            "/timeout",
            get(async |State(site): State<Site>| {
                let inner = tracing_latency::timed(info_span!("attempt"), query(site));
                tokio::time::timeout(ms(1), inner).await.map_err(|_| StatusCode::GATEWAY_TIMEOUT)
            }),
        )
        .route("/stream", get(async move |site| stream(site)))
        .route("/events", get(events))
        .route("/sized", get(async move |site| ([(header::CONTENT_LENGTH, "2")], stream(site))))
        .route("/unchanged", get(async move |site| (StatusCode::NOT_MODIFIED, stream(site))))
        .route("/spawn", get(spawn))
        .with_state(site)
}

/// Runs a test over HTTP/1 and HTTP/2, through the layer and through our own subscriber.
pub fn each_way(add_layer: fn(Router) -> Router, test: impl AsyncFn(&Site)) {
    // With more than one dispatcher, tracing asks them all about a call site and not just one thread's.
    static ANOTHER: LazyLock<Dispatch> = LazyLock::new(|| tracing_subscriber::registry().into());
    LazyLock::force(&ANOTHER);
    for (http2, as_layer) in [(false, false), (false, true), (true, false), (true, true)] {
        println!("HTTP/2: {http2}, as a layer: {as_layer}");
        let clock = ManualClock::new();
        let settings =
            Recorder::builder().output("").group_by(["method", "status"]).inherit(["route"]);
        let recorder = settings.clock(clock.clone()).build().unwrap();
        let dispatch = match as_layer {
            true => tracing_subscriber::registry().with(recorder.layer()).into(),
            false => recorder.dispatch(),
        };
        let _default = tracing::dispatcher::set_default(&dispatch);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
            let (address, (stuck, go_on, chunks)) =
                (listener.local_addr().unwrap(), Default::default());
            let site = Site { recorder, clock, address, http2, stuck, go_on, chunks };
            tokio::spawn(axum::serve(listener, add_layer(routes(site.clone()))).into_future());
            tokio::time::timeout(Duration::from_secs(60), test(&site))
                .await
                .expect("the test hangs");
        });
    }
}

/// A request on its own connection. Dropping it hangs up.
pub struct Visit {
    connection: JoinHandle<hyper::Result<()>>,
    response: JoinHandle<hyper::Result<Response<Incoming>>>,
}

impl Visit {
    pub async fn response(&mut self) -> Response<Incoming> {
        (&mut self.response).await.unwrap().unwrap()
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.response.abort();
        self.connection.abort();
    }
}

impl Site {
    /// The same site, with a second server for a test's own routes.
    pub async fn serving(&self, routes: Router) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { address, ..self.clone() }
    }

    pub async fn visit(&self, method: &str, path: &str) -> Visit {
        let request =
            Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request = request.body(http_body_util::Empty::<Bytes>::new()).unwrap();
        let socket = TokioIo::new(TcpStream::connect(self.address).await.unwrap());
        if self.http2 {
            let (mut sender, connection) =
                http2::handshake(TokioExecutor::new(), socket).await.unwrap();
            let response = tokio::spawn(async move { sender.send_request(request).await });
            return Visit { connection: tokio::spawn(connection), response };
        }
        let (mut sender, connection) = http1::handshake(socket).await.unwrap();
        let response = tokio::spawn(sender.send_request(request));
        Visit { connection: tokio::spawn(connection), response }
    }

    /// Makes a request whose handler gets stuck, and hangs up after 300 ms.
    pub async fn give_up_on(&self, path: &str) {
        let _visit = self.visit("GET", path).await;
        self.stuck.notified().await;
        self.clock.advance(ms(300));
    }

    pub fn chunks(&self) -> mpsc::UnboundedSender<Chunk> {
        self.chunks.lock().unwrap().take().unwrap()
    }

    /// Each series as `name{values} outcome milliseconds`, once this many requests have been recorded.
    pub async fn after(&self, requests: u64) -> Vec<String> {
        while self.recorder.snapshot().get("request").is_none_or(|it| it.completed() < requests) {
            tokio::time::sleep(ms(1)).await;
        }
        let snapshot = self.recorder.snapshot();
        assert_eq!(snapshot.losses().iter().count(), 0);
        let mut lines = Vec::new();
        for series in snapshot.series() {
            let values = Vec::from_iter(series.labels().map(|(_, value)| value)).join(" ");
            let outcomes = [
                ("ok", series.succeeded()),
                ("failed", series.failed()),
                ("cancelled", series.cancelled()),
            ];
            for (outcome, calls) in outcomes.into_iter().filter(|(_, calls)| !calls.is_empty()) {
                lines.push(format!(
                    "{}{{{values}}} {outcome} {}",
                    series.name(),
                    calls.sum().as_millis()
                ));
            }
        }
        lines
    }
}
