//! What a receiver's answer means, and how it may be quoted.

use std::error::Error;
use std::time::Duration;

use http::StatusCode;
use prost::Message;

use crate::config::Receiver;

const MAX_QUOTED_CHARS: usize = 200;
/// A shorter part of a secret gives little away, and to hide it would garble the message.
const MIN_SECRET_PART_BYTES: usize = 4;

#[derive(Debug, Clone)]
pub(super) struct Failure {
    pub(super) kind: Kind,
    /// In our words, or those of the network stack.
    pub(super) cause: String,
    /// In the receiver's words, which may repeat our credentials.
    pub(super) reply: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// No connection, or one that broke.
    Unreachable,
    /// It asks us to try again, perhaps after a stated time.
    Busy(Option<Duration>),
    /// It may or may not have the data.
    TimedOut,
    /// It has no route for this signal.
    NoRoute,
    /// The request must not be repeated.
    Refused,
}

impl Kind {
    pub(super) fn of(status: StatusCode, retry_after: Option<Duration>) -> Self {
        match status.as_u16() {
            429 | 502..=504 => Self::Busy(retry_after),
            404 => Self::NoRoute,
            _ => Self::Refused,
        }
    }
}

impl Failure {
    pub(super) fn new(kind: Kind, cause: impl ToString) -> Self {
        Self { kind, cause: cause.to_string(), reply: String::new() }
    }

    /// From the innermost cause, since the outer ones only say "transport error".
    pub(super) fn unreachable(mut error: &(dyn Error + 'static)) -> Self {
        while let Some(source) = error.source() {
            error = source;
        }
        Self::new(Kind::Unreachable, error)
    }

    pub(super) fn timed_out() -> Self {
        Self::new(Kind::TimedOut, "no answer in time")
    }

    /// One line that is safe to print.
    pub(super) fn describe(&self, receiver: &Receiver) -> String {
        match quote(&self.reply, receiver) {
            reply if reply.is_empty() => self.cause.clone(),
            reply => format!("{} {reply:?}", self.cause),
        }
    }
}

/// The start of a receiver's message, without any word of a header value or secret in the URL.
fn quote(reply: &str, receiver: &Receiver) -> String {
    let values: Vec<_> =
        receiver.headers.values().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
    let mut secrets: Vec<_> = values.iter().flat_map(|value| value.split_whitespace()).collect();
    let login = receiver.url.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
    secrets.extend(login.and_then(|(login, _)| login.rsplit(':').next()));
    let query = receiver.url.query().unwrap_or_default().split('&');
    secrets.extend(query.filter_map(|pair| Some(pair.split_once('=')?.1)));
    // The HTTP client sends a URL's login as a header, in Base64.
    let basic = reply.split("Basic ").skip(1).filter(|_| login.is_some());
    secrets.extend(basic.filter_map(|rest| rest.split_whitespace().next()));
    // A receiver may escape a secret's punctuation, or repeat only one part of it.
    let parts = secrets.iter().copied().flat_map(|all| all.split(|c: char| !c.is_alphanumeric()));
    let parts: Vec<_> = parts.filter(|part| part.len() >= MIN_SECRET_PART_BYTES).collect();
    secrets.extend(parts);
    secrets.retain(|secret| !secret.is_empty());
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let clean = secrets.iter().fold(reply.to_owned(), |text, secret| text.replace(secret, "…"));
    clean.trim().chars().take(MAX_QUOTED_CHARS).collect()
}

/// The response to an export. Both signals number its fields alike.
#[derive(Message)]
pub(super) struct Response {
    #[prost(message, tag = "1")]
    pub(super) partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
pub(super) struct PartialSuccess {
    #[prost(int64, tag = "1")]
    pub(super) rejected: i64,
    #[prost(string, tag = "2")]
    pub(super) message: String,
}

/// `google.rpc.Status`, which carries the reason for a failure.
#[derive(Message)]
pub(super) struct Status {
    #[prost(string, tag = "2")]
    pub(super) message: String,
    #[prost(message, repeated, tag = "3")]
    pub(super) details: Vec<Detail>,
}

/// `google.protobuf.Any`.
#[derive(Message)]
pub(super) struct Detail {
    #[prost(string, tag = "1")]
    pub(super) type_url: String,
    #[prost(bytes, tag = "2")]
    pub(super) value: Vec<u8>,
}
