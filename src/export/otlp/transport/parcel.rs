use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::HeaderValue;

/// One export request, ready for the wire.
#[derive(Debug, Clone)]
pub(in crate::export::otlp) struct Parcel {
    pub(in crate::export::otlp) body: Bytes,
    /// How the body is compressed.
    pub(in crate::export::otlp) encoding: Option<HeaderValue>,
    /// How many spans or points it holds.
    pub(in crate::export::otlp) items: u64,
}

impl Parcel {
    pub(in crate::export::otlp) fn new(protobuf: Vec<u8>, gzip: bool, items: u64) -> Self {
        let compress = || {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
            encoder.write_all(&protobuf).and_then(|()| encoder.finish()).ok()
        };
        let compressed = gzip.then(compress).flatten();
        let encoding = compressed.as_ref().map(|_| HeaderValue::from_static("gzip"));
        Self { body: compressed.unwrap_or(protobuf).into(), encoding, items }
    }
}
