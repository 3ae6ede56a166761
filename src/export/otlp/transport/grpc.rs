//! OTLP over gRPC, on a runtime that lives on the export thread.
//!
//! Requests arrive encoded and compressed, so they are framed here and sent on a bare channel.

use std::future::poll_fn;
use std::io::Read;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use http::header::{CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use prost::Message;
use tokio::runtime::Runtime;
use tonic::Code;
use tonic::client::GrpcService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};

use super::answer::{Failure, Kind, Status};
use super::grpc_socket::Connector;
use super::link::{Link, MAX_RESPONSE_BYTES, USER_AGENT};
use super::{Parcel, proxy};
use crate::config::Receiver;

/// A message starts with a flag for compression and four bytes of length.
const PREFIX_BYTES: usize = 5;

pub(super) struct Grpc {
    endpoint: Endpoint,
    url: Uri,
    headers: HeaderMap,
    proxy: Option<Intercept>,
    connector: Connector,
    /// The runtime's tasks hold the connection, so the two go together.
    channel: Option<(Channel, Runtime)>,
}

impl Grpc {
    pub(super) fn new(receiver: &Receiver) -> Result<Self, Failure> {
        // It ends before the request's own, so that it is known when nothing was sent.
        let patience = receiver.timeout / 2;
        let proxy = proxy::for_url(&receiver.url).map(|(_, proxy)| proxy);
        if proxy.as_ref().is_some_and(|proxy| proxy.uri().scheme_str() == Some("https")) {
            return Err(Failure::new(Kind::Unreachable, "gRPC cannot go through an https proxy"));
        }
        let mut headers = receiver.headers.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        headers.insert(TE, HeaderValue::from_static("trailers"));
        Ok(Self {
            endpoint: endpoint(receiver)
                .map_err(|error| Failure::unreachable(&error))?
                .connect_timeout(patience),
            url: receiver.url.clone(),
            headers,
            proxy,
            connector: Connector { patience },
            channel: None,
        })
    }

    /// It connects at its first request.
    fn new_channel(&self) -> Result<(Channel, Runtime), Failure> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        let runtime = runtime.map_err(|error| Failure::unreachable(&error))?;
        let _inside = runtime.enter();
        let Some(proxy) = &self.proxy else {
            return Ok((self.endpoint.connect_with_connector_lazy(self.connector), runtime));
        };
        let tunnel = Tunnel::new(proxy.uri().clone(), self.connector);
        let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
        Ok((self.endpoint.connect_with_connector_lazy(tunnel), runtime))
    }

    fn request(&self, parcel: &Parcel) -> Request<tonic::body::Body> {
        let mut frame = BytesMut::with_capacity(PREFIX_BYTES + parcel.body.len());
        frame.put_u8(parcel.encoding.is_some().into());
        frame.put_u32(parcel.body.len() as u32);
        frame.put_slice(&parcel.body);
        let mut request = Request::new(tonic::body::Body::new(Full::new(frame.freeze())));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.url.clone();
        *request.headers_mut() = self.headers.clone();
        if let Some(encoding) = &parcel.encoding {
            request.headers_mut().insert("grpc-encoding", encoding.clone());
        }
        request
    }
}

impl Link for Grpc {
    fn post(&mut self, parcel: &Parcel, timeout: Duration) -> Result<Bytes, Failure> {
        let request = self.request(parcel);
        let (mut channel, runtime) = self.channel.take().map_or_else(|| self.new_channel(), Ok)?;
        let answer = async { tokio::time::timeout(timeout, call(&mut channel, request)).await };
        // After a timeout the channel goes, since its connection may be dead without having closed.
        let answer = runtime.block_on(answer).map_err(|_| Failure::timed_out())?;
        self.channel = Some((channel, runtime));
        answer
    }
}

fn endpoint(receiver: &Receiver) -> Result<Endpoint, tonic::transport::Error> {
    let endpoint = Endpoint::from_shared(receiver.origin())?.user_agent(USER_AGENT)?;
    if !receiver.is_secure() {
        return Ok(endpoint);
    }
    let mut tls = match &receiver.roots {
        Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(&pem.0)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    if let Some((chain, key)) = &receiver.identity {
        tls = tls.identity(Identity::from_pem(&chain.0, &key.0));
    }
    endpoint.tls_config(tls)
}

async fn call(
    channel: &mut Channel,
    request: Request<tonic::body::Body>,
) -> Result<Bytes, Failure> {
    let unreachable = |error: tonic::transport::Error| Failure::unreachable(&error);
    poll_fn(|cx| channel.poll_ready(cx)).await.map_err(unreachable)?;
    let (head, body) = channel.call(request).await.map_err(unreachable)?.into_parts();
    let body = Limited::new(body, MAX_RESPONSE_BYTES).collect().await;
    let body = body.map_err(|error| Failure::unreachable(&*error))?;
    // A failure may come as headers alone.
    match tonic::Status::from_header_map(body.trailers().unwrap_or(&head.headers)) {
        Some(status) if status.code() == Code::Ok => {
            Ok(message(&body.to_bytes()).unwrap_or_default())
        }
        Some(status) => Err(failure(&status)),
        None => Err(not_grpc(head.status)),
    }
}

/// A server may answer in the compression of the request.
fn message(frame: &Bytes) -> Option<Bytes> {
    let message = frame.get(PREFIX_BYTES..)?;
    if frame[0] == 0 {
        return Some(frame.slice(PREFIX_BYTES..));
    }
    let mut plain = Vec::new();
    let mut decoder = flate2::read::GzDecoder::new(message).take(MAX_RESPONSE_BYTES as u64);
    decoder.read_to_end(&mut plain).ok().map(|_| plain.into())
}

fn failure(status: &tonic::Status) -> Failure {
    let delay = retry_delay(status.details());
    let kind = match status.code() {
        Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::OutOfRange
        | Code::Unavailable
        | Code::DataLoss => Kind::Busy(delay),
        Code::ResourceExhausted if delay.is_some() => Kind::Busy(delay),
        Code::Unimplemented => Kind::NoRoute,
        _ => Kind::Refused,
    };
    Failure { kind, cause: format!("gRPC {:?}", status.code()), reply: status.message().to_owned() }
}

/// An answer from a proxy in front of the receiver.
fn not_grpc(status: StatusCode) -> Failure {
    Failure::new(Kind::of(status, None), format!("HTTP {status} with no gRPC status"))
}

/// `google.rpc.RetryInfo`.
#[derive(Message)]
struct RetryInfo {
    #[prost(message, tag = "1")]
    delay: Option<Delay>,
}

#[derive(Message)]
struct Delay {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int32, tag = "2")]
    nanos: i32,
}

fn retry_delay(status: &[u8]) -> Option<Duration> {
    let details = Status::decode(status).ok()?.details;
    let info = details.iter().find(|detail| detail.type_url.ends_with("/google.rpc.RetryInfo"))?;
    let delay = RetryInfo::decode(&info.value[..]).ok()?.delay.unwrap_or_default();
    Some(Duration::new(delay.seconds.try_into().ok()?, delay.nanos.try_into().ok()?))
}
