//! An axum service that sends itself some requests and ends. Run it with `TRACING_LATENCY=1`, and
//! add `TRACING_LATENCY_GROUP_BY=uri` to split the requests by route.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::http::StatusCode;
use axum::routing::get;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tower_http::trace::{DefaultMakeSpan, TraceLayer};
use tracing::{Level, instrument};

#[instrument]
async fn query(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

#[instrument]
fn render(rows: u32) -> String {
    (0..rows).map(|row| format!("<li>order {row}</li>")).collect()
}

async fn orders() -> String {
    query(1).await;
    render(200)
}

async fn report() -> String {
    query(25).await;
    render(400)
}

/// Asks for a page. One in fifty is slow, and one in a hundred fails.
async fn visit(server: SocketAddr, number: u32) -> io::Result<()> {
    let path = match number % 100 {
        0 | 50 => "/report",
        99 => "/broken",
        _ => "/orders",
    };
    let mut stream = TcpStream::connect(server).await?;
    let request = format!("GET {path} HTTP/1.1\r\nHost: {server}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).await?;
    stream.read_to_end(&mut Vec::new()).await.map(drop)
}

/// Serves on loopback until each of eight clients has made this many requests.
pub async fn serve(requests_each: u32) -> io::Result<()> {
    // tower-http's span is at DEBUG unless told otherwise, and it logs a 5xx as an ERROR event.
    let spans = DefaultMakeSpan::new().level(Level::INFO);
    let routes = axum::Router::new()
        .route("/orders", get(orders))
        .route("/report", get(report))
        .route("/broken", get(async || StatusCode::INTERNAL_SERVER_ERROR))
        .layer(TraceLayer::new_for_http().make_span_with(spans));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let server = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, routes).into_future());

    let client = move |_| async move {
        for number in 0..requests_each {
            visit(server, number).await?;
        }
        Ok(())
    };
    JoinSet::from_iter((0..8).map(client)).join_all().await.into_iter().collect()
}

#[tokio::main]
async fn main() -> io::Result<()> {
    tracing_latency::init();
    serve(300).await?;
    println!("served {} requests", 8 * 300);
    Ok(())
}
