//! An OTLP receiver on loopback that takes everything and counts the bytes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tracing_latency::{Builder, Recorder};

/// The bytes of all request bodies so far.
pub static BYTES: AtomicU64 = AtomicU64::new(0);

/// A builder whose endpoint is a new receiver. One that does not `answer` lets requests hang.
pub fn builder(answers: bool) -> Builder {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || serve(&stream, answers));
        }
    });
    Recorder::builder().output("").otel("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
}

fn serve(mut stream: &TcpStream, answers: bool) -> Option<()> {
    let mut requests = BufReader::new(stream);
    loop {
        let head =
            (&mut requests).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let length = length.last()?;
        let read = std::io::copy(&mut (&mut requests).take(length), &mut std::io::sink()).ok()?;
        BYTES.fetch_add(read, Relaxed);
        if answers {
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").ok()?;
        }
    }
}
