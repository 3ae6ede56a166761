//! OTLP over HTTP/1.1, with a blocking client that needs no runtime and makes no spans.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use prost::Message;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Proxy, Timeout};

use super::answer::{Failure, Kind, Status};
use super::link::{Link, MAX_RESPONSE_BYTES, USER_AGENT};
use super::{Parcel, http_socket, proxy};
use crate::config::{Pem, Receiver, cryptography};

pub(super) const FOR_GRPC: &str =
    "if that port speaks gRPC, set OTEL_EXPORTER_OTLP_PROTOCOL=grpc, or use port 4318";
const PROTOBUF: &str = "application/x-protobuf";

pub(super) struct Http {
    agent: Agent,
    url: Uri,
    headers: HeaderMap,
}

impl Http {
    pub(super) fn new(receiver: &Receiver) -> Result<Self, Failure> {
        // A redirect would take our credentials to a host that nobody chose.
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(USER_AGENT)
            .proxy(
                proxy::for_url(&receiver.url)
                    .map(|(proxy, _)| Proxy::new(&proxy))
                    .transpose()
                    .map_err(failure)?,
            )
            .tls_config(tls(receiver)?);
        let mut headers = receiver.headers.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(PROTOBUF));
        Ok(Self { agent: http_socket::agent(config.build()), url: receiver.url.clone(), headers })
    }
}

impl Link for Http {
    fn post(&mut self, parcel: &Parcel, timeout: Duration) -> Result<Bytes, Failure> {
        let mut request = Request::new(&parcel.body[..]);
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.url.clone();
        *request.headers_mut() = self.headers.clone();
        if let Some(encoding) = &parcel.encoding {
            request.headers_mut().insert(CONTENT_ENCODING, encoding.clone());
        }
        // These end first, so that it is known when nothing was sent.
        let part = Some(timeout.mul_f64(0.45));
        let request =
            self.agent.configure_request(request).timeout_resolve(part).timeout_connect(part);
        let request = request.timeout_global(Some(timeout)).build();
        let (head, mut body) = self.agent.run(request).map_err(failure)?.into_parts();
        // The status alone says whether the data was taken, so a body that breaks off is ignored.
        let body = body.with_config().limit(MAX_RESPONSE_BYTES as u64).read_to_vec();
        let body = body.unwrap_or_default();
        if head.status.is_success() {
            return Ok(body.into());
        }
        let kind = Kind::of(head.status, head.headers.get(RETRY_AFTER).and_then(retry_after));
        let reply = if head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind == PROTOBUF) {
            Status::decode(&body[..]).unwrap_or_default().message
        } else {
            String::from_utf8_lossy(&body).into_owned()
        };
        Err(Failure { kind, cause: format!("HTTP {}", head.status), reply })
    }
}

fn failure(error: ureq::Error) -> Failure {
    match error {
        ureq::Error::Timeout(Timeout::Resolve | Timeout::Connect) => {
            Failure::new(Kind::Unreachable, "no connection in time")
        }
        ureq::Error::Protocol(error) => {
            Failure::new(Kind::Unreachable, format!("{error}; {FOR_GRPC}"))
        }
        ureq::Error::Timeout(_) => Failure::timed_out(),
        ureq::Error::Io(error) => Failure::unreachable(&error),
        error => Failure::unreachable(&error),
    }
}

/// Seconds, or a date.
fn retry_after(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?.trim();
    let date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(date)
}

fn tls(receiver: &Receiver) -> Result<TlsConfig, Failure> {
    let roots = match &receiver.roots {
        Some(pem) => certificates(pem),
        None if receiver.is_secure() => (rustls_native_certs::load_native_certs().certs.iter())
            .map(|der| Certificate::from_der(der).to_owned())
            .collect(),
        None => Vec::new(),
    };
    let identity = receiver.identity.as_ref().map(|(chain, key)| {
        let key = PrivateKey::from_pem(&key.0).map_err(failure)?;
        Ok(ClientCert::new_with_certs(&certificates(chain), key))
    });
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(cryptography())
        .root_certs(RootCerts::new_with_certs(&roots))
        .client_cert(identity.transpose()?)
        .build())
}

fn certificates(pem: &Pem) -> Vec<Certificate<'static>> {
    let certificate = |item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    };
    parse_pem(&pem.0).filter_map(certificate).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let parse = |text: &str| retry_after(&text.parse().unwrap());
        assert_eq!(parse("120"), Some(Duration::from_secs(120)));
        let in_a_day = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_400));
        assert_eq!(parse(&in_a_day).unwrap().as_secs().div_ceil(3600), 24);
        assert_eq!(parse("Sun, 06 Nov 1994 08:49:37 GMT"), None);
        assert_eq!(parse("soon"), None);
    }
}
