//! Requests per second of an HTTP/2 client and server on one thread, with every span timed.

use std::time::Instant;

use tracing_latency::Recorder;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use super::rerun;
use crate::cases::{install, with_layer};
use crate::median;

const REQUESTS: u32 = 20_000;
const SETUPS: [&str; 4] = ["no subscriber", "bare registry", "layer()", "init()"];

pub fn run(arguments: &[&str]) {
    if let [setup] = arguments {
        return measure(setup);
    }
    let runs: Vec<_> = (0..5).map(|_| SETUPS.map(|setup| rerun("h2", setup))).collect();
    let rate = |at: usize| median(runs.iter().map(|run| run[at][0]).collect());
    for (at, setup) in SETUPS.iter().enumerate() {
        println!("  {setup}: {:.0} requests/s, {:.2} of the first", rate(at), rate(at) / rate(0));
    }
    println!("  {:.0} spans per request", runs[0][3][1]);
}

fn measure(setup: &str) {
    let recorder = install(Recorder::builder().filter("trace"));
    match setup {
        // Spans only, like the others: h2's TRACE events are not what is being compared.
        "bare registry" => tracing_subscriber::registry().with(filter_fn(|m| m.is_span())).init(),
        "layer()" => with_layer(),
        "init()" => tracing_latency::init(),
        _ => {}
    }
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let start = Instant::now();
    runtime.block_on(exchange()).unwrap();
    let rate = f64::from(REQUESTS) / start.elapsed().as_secs_f64();
    let spans: u64 = recorder.snapshot().series().iter().map(|series| series.wall().count()).sum();
    println!("{rate} {}", spans as f64 / f64::from(REQUESTS));
}

async fn exchange() -> Result<(), h2::Error> {
    let (client_end, server_end) = tokio::io::duplex(1 << 16);
    tokio::spawn(async move {
        let mut connection = h2::server::handshake(server_end).await?;
        while let Some(accepted) = connection.accept().await {
            accepted?.1.send_response(http::Response::default(), true)?;
        }
        Ok::<_, h2::Error>(())
    });
    let (client, connection) = h2::client::handshake(client_end).await?;
    tokio::spawn(connection);
    for _ in 0..REQUESTS {
        let request = http::Request::builder().uri("http://pipe.invalid/").body(()).unwrap();
        let (response, _) = client.clone().ready().await?.send_request(request, true)?;
        response.await?;
    }
    Ok(())
}
