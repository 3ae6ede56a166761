//! Gets encoded requests to a receiver: HTTP or gRPC, retries, and what its answers mean.

mod answer;
#[cfg(feature = "grpc")]
mod grpc;
#[cfg(feature = "grpc")]
mod grpc_socket;
mod http;
mod http_socket;
mod link;
mod parcel;
mod proxy;
mod retry;
mod socket;

pub(super) use parcel::Parcel;
pub(super) use retry::{Outcome, Sender};

/// Under the 1 MiB that nginx accepts by default, and so under gRPC's 4 and the Collector's 20.
pub(super) const MAX_REQUEST_BYTES: usize = 1_000_000;
