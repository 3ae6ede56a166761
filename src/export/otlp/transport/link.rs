//! What HTTP and gRPC have in common.

use std::time::Duration;

use bytes::Bytes;

use super::Parcel;
use super::answer::Failure;

/// The specification's limit on a response.
pub(super) const MAX_RESPONSE_BYTES: usize = 4 << 20;
pub(super) const USER_AGENT: &str = concat!("tracing-latency/", env!("CARGO_PKG_VERSION"));

/// A way to make one attempt. It is made, used and dropped on its export thread.
pub(super) trait Link {
    /// Returns the protobuf of a successful response.
    fn post(&mut self, parcel: &Parcel, timeout: Duration) -> Result<Bytes, Failure>;
}
