//! Where one signal goes, and how: the `OTEL_EXPORTER_OTLP_*` variables.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Uri};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::otlp_reader::{Variables, boolean, headers, milliseconds, one_of};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// What a timeout of zero stands for. Far away, yet safe to add to an `Instant`.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);
const MAX_PEM_BYTES: u64 = 4 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    Metrics,
    Traces,
}

#[derive(Debug, Clone)]
pub(crate) struct Receiver {
    pub(crate) signal: Signal,
    pub(crate) grpc: bool,
    /// With the path to post to, which for gRPC names the method.
    pub(crate) url: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) timeout: Duration,
    pub(crate) gzip: bool,
    /// The certificates to trust, in place of the system's.
    pub(crate) roots: Option<Pem>,
    /// A certificate chain and its key.
    pub(crate) identity: Option<(Pem, Pem)>,
}

#[derive(Clone)]
pub(crate) struct Pem(pub(crate) Vec<u8>);

impl fmt::Debug for Pem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pem(..)")
    }
}

/// A setting that makes sending unsafe or pointless: its variable, and the fault.
type Fatal = (&'static str, String);

/// The signal's own variable, then the general one.
macro_rules! names {
    ($signal:expr, $setting:literal) => {
        [
            match $signal {
                Signal::Metrics => concat!("OTEL_EXPORTER_OTLP_METRICS_", $setting),
                Signal::Traces => concat!("OTEL_EXPORTER_OTLP_TRACES_", $setting),
            },
            concat!("OTEL_EXPORTER_OTLP_", $setting),
        ]
    };
}

impl Receiver {
    /// `None` after a bad endpoint or certificate: falling back to the default would send data
    /// and credentials to a place that nobody chose.
    pub(super) fn read(signal: Signal, variables: &mut Variables<'_>) -> Option<Self> {
        Self::try_read(signal, variables)
            .map_err(|(name, fault)| variables.reject(name, format!("{fault}; nothing is sent")))
            .ok()
    }

    fn try_read(signal: Signal, variables: &mut Variables<'_>) -> Result<Self, Fatal> {
        let protocols = [("http/protobuf", false), ("grpc", true)];
        let protocol = names!(signal, "PROTOCOL")
            .into_iter()
            .find_map(|name| Some((name, variables.get(&[name], one_of(&protocols))?)));
        if let Some((name, true)) = protocol.filter(|_| !cfg!(feature = "grpc")) {
            return Err((name, "grpc needs tracing-latency's feature `grpc`".to_owned()));
        }
        let grpc = matches!(protocol, Some((_, true)));
        let timeout = variables.get(&names!(signal, "TIMEOUT"), milliseconds);
        let compressions = [("gzip", true), ("none", false)];
        let gzip = variables.get(&names!(signal, "COMPRESSION"), one_of(&compressions));
        Ok(Self {
            signal,
            grpc,
            url: url(signal, grpc, variables)?,
            headers: variables.get(&names!(signal, "HEADERS"), headers).unwrap_or_default(),
            timeout: match timeout {
                Some(Duration::ZERO) => NO_TIMEOUT,
                timeout => timeout.unwrap_or(DEFAULT_TIMEOUT),
            },
            gzip: gzip.unwrap_or(false),
            roots: roots(signal, variables)?,
            identity: identity(signal, variables)?,
        })
    }

    pub(crate) fn is_secure(&self) -> bool {
        self.url.scheme_str() == Some("https")
    }

    /// Scheme, host and port, without the password that the URL may hold.
    pub(crate) fn origin(&self) -> String {
        let authority = self.url.authority().map_or("", |authority| authority.as_str());
        let host = authority.rsplit('@').next().unwrap_or_default();
        format!("{}://{host}", self.url.scheme_str().unwrap_or_default())
    }
}

/// The program's own choice, if it has made one.
pub(crate) fn cryptography() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is small to build")]
    let ring = || Arc::new(rustls::crypto::ring::default_provider());
    CryptoProvider::get_default().cloned().unwrap_or_else(ring)
}

fn first(names: [&'static str; 2], variables: &Variables<'_>) -> Option<(&'static str, String)> {
    names.into_iter().find_map(|name| variables.text(name))
}

fn url(signal: Signal, grpc: bool, variables: &mut Variables<'_>) -> Result<Uri, Fatal> {
    let names @ [own, general] = names!(signal, "ENDPOINT");
    let default = if grpc { "http://localhost:4317" } else { "http://localhost:4318" };
    let (name, mut text) = first(names, variables).unwrap_or((general, default.to_owned()));
    if grpc && !text.contains("://") {
        let insecure = variables.get(&names!(signal, "INSECURE"), boolean).unwrap_or(false);
        text.insert_str(0, if insecure { "http://" } else { "https://" });
    }
    let with_path = |url: Uri| {
        let scheme = url.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))?;
        let authority = url.authority()?;
        let host = url.host().filter(|host| !host.is_empty())?;
        if url.port().is_none() && !authority.as_str().ends_with(host) {
            return None;
        }
        let base = url.path().trim_end_matches('/');
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        let collector = "/opentelemetry.proto.collector";
        let path = match (signal, grpc) {
            (Signal::Metrics, true) => format!("{collector}.metrics.v1.MetricsService/Export"),
            (Signal::Traces, true) => format!("{collector}.trace.v1.TraceService/Export"),
            _ if name == own => format!("{}{query}", url.path()),
            (Signal::Metrics, false) => format!("{base}/v1/metrics{query}"),
            (Signal::Traces, false) => format!("{base}/v1/traces{query}"),
        };
        format!("{scheme}://{authority}{path}").parse().ok()
    };
    // The value is not quoted, since a URL can hold a password.
    let fault = || (name, "this is not a URL such as http://host:4318 or https://host".to_owned());
    text.parse().ok().and_then(with_path).ok_or_else(fault)
}

fn roots(signal: Signal, variables: &Variables<'_>) -> Result<Option<Pem>, Fatal> {
    let file = first(names!(signal, "CERTIFICATE"), variables);
    file.map(|(name, path)| Ok(certificates(name, &path)?.0)).transpose()
}

/// The pair is checked here because the HTTP client panics at a key that does not fit.
fn identity(signal: Signal, variables: &Variables<'_>) -> Result<Option<(Pem, Pem)>, Fatal> {
    let chain = first(names!(signal, "CLIENT_CERTIFICATE"), variables);
    let key = first(names!(signal, "CLIENT_KEY"), variables);
    let ((chain_name, chain_path), (name, path)) = match (chain, key) {
        (None, None) => return Ok(None),
        (Some(chain), Some(key)) => (chain, key),
        (Some((name, _)), None) | (None, Some((name, _))) => {
            return Err((name, "a client needs both a certificate and a key".to_owned()));
        }
    };
    let (chain_pem, chain) = certificates(chain_name, &chain_path)?;
    let key_pem = pem(name, &path)?;
    let key = PrivateKeyDer::from_pem_slice(&key_pem.0)
        .map_err(|_| (name, format!("{path:?} holds no unencrypted PEM key")))?;
    CertifiedKey::from_der(chain, key, &cryptography())
        .map_err(|error| (name, format!("{path:?} does not fit {chain_path:?}: {error}")))?;
    Ok(Some((chain_pem, key_pem)))
}

fn certificates(
    name: &'static str,
    path: &str,
) -> Result<(Pem, Vec<CertificateDer<'static>>), Fatal> {
    let pem = pem(name, path)?;
    match CertificateDer::pem_slice_iter(&pem.0).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok((pem, certificates)),
        _ => Err((name, format!("{path:?} holds no PEM certificate"))),
    }
}

/// A PEM file, without the byte order mark and the indentation that the parser would trip over.
fn pem(name: &'static str, path: &str) -> Result<Pem, Fatal> {
    // Opening a pipe could keep the program from starting.
    if std::fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return Err((name, format!("{path:?} is not a regular file")));
    }
    let mut bytes = Vec::new();
    let size = File::open(path)
        .and_then(|file| file.take(MAX_PEM_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| (name, format!("cannot read {path:?}: {error}")))?;
    if size as u64 > MAX_PEM_BYTES {
        return Err((name, format!("{path:?} is larger than 4 MiB")));
    }
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.split(['\r', '\n', '\u{feff}']).map(str::trim).collect();
    Ok(Pem(lines.join("\n").into_bytes()))
}
