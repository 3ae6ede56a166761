//! How a gRPC call ends. Its HTTP status is 200 whatever has happened.

use http::{HeaderMap, HeaderName};

/// The name of each code, in the order of their numbers, and whether OpenTelemetry's conventions
/// blame the server for it.
const CODES: [(&str, bool); 17] = [
    ("OK", false),
    ("CANCELLED", false),
    ("UNKNOWN", true),
    ("INVALID_ARGUMENT", false),
    ("DEADLINE_EXCEEDED", true),
    ("NOT_FOUND", false),
    ("ALREADY_EXISTS", false),
    ("PERMISSION_DENIED", false),
    ("RESOURCE_EXHAUSTED", false),
    ("FAILED_PRECONDITION", false),
    ("ABORTED", false),
    ("OUT_OF_RANGE", false),
    ("UNIMPLEMENTED", true),
    ("INTERNAL", true),
    ("UNAVAILABLE", true),
    ("DATA_LOSS", true),
    ("UNAUTHENTICATED", false),
];

static HEADER: HeaderName = HeaderName::from_static("grpc-status");

#[derive(Debug, Clone, Copy)]
pub(super) struct GrpcStatus {
    #[cfg_attr(not(feature = "otlp"), expect(dead_code))]
    pub(super) name: &'static str,
    pub(super) is_server_error: bool,
}

impl GrpcStatus {
    /// It is in the trailers, or in the headers of a response that has no message. A client takes a
    /// code that it does not know for `UNKNOWN`, and so do we.
    #[inline]
    pub(super) fn find(headers: &HeaderMap) -> Option<Self> {
        let code = headers.get(&HEADER)?.to_str().ok().and_then(|code| code.parse::<usize>().ok());
        let &(name, is_server_error) = code.and_then(|code| CODES.get(code)).unwrap_or(&CODES[2]);
        Some(Self { name, is_server_error })
    }
}
