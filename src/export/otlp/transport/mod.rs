//! Gets encoded requests to a receiver: HTTP or gRPC, retries, and what its answers mean.

mod answer;
#[cfg(feature = "grpc")]
mod grpc;
mod http;
mod retry;

use std::io::Write;
use std::time::Duration;

use ::http::HeaderValue;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;

use answer::Failure;
pub(super) use retry::{Outcome, Sender};

use crate::config::Receiver;

/// Under the 1 MiB that nginx accepts by default, and so under gRPC's 4 and the Collector's 20.
pub(super) const MAX_REQUEST_BYTES: usize = 1_000_000;
/// The specification's limit on a response.
const MAX_RESPONSE_BYTES: usize = 4 << 20;
const USER_AGENT: &str = concat!("tracing-latency/", env!("CARGO_PKG_VERSION"));

/// One export request, ready for the wire.
#[derive(Debug, Clone)]
pub(super) struct Parcel {
    pub(super) body: Bytes,
    /// How the body is compressed.
    pub(super) encoding: Option<HeaderValue>,
    /// How many spans or points it holds.
    pub(super) items: u64,
}

impl Parcel {
    pub(super) fn new(protobuf: Vec<u8>, gzip: bool, items: u64) -> Self {
        let compress = || {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
            encoder.write_all(&protobuf).and_then(|()| encoder.finish()).ok()
        };
        let compressed = gzip.then(compress).flatten();
        let encoding = compressed.as_ref().map(|_| HeaderValue::from_static("gzip"));
        Self { body: compressed.unwrap_or(protobuf).into(), encoding, items }
    }
}

/// A way to make one attempt. It is made, used and dropped on its export thread.
trait Link {
    /// Returns the protobuf of a successful response.
    fn post(&mut self, parcel: &Parcel, timeout: Duration) -> Result<Bytes, Failure>;
}

fn connect(receiver: &Receiver) -> Result<Box<dyn Link>, Failure> {
    #[cfg(feature = "grpc")]
    if receiver.grpc {
        return Ok(Box::new(grpc::Grpc::new(receiver)?));
    }
    Ok(Box::new(http::Http::new(receiver)?))
}
