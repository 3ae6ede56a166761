//! TLS verifies the receiver, and presents a client certificate if given one.

use std::sync::Arc;

use rcgen::generate_simple_self_signed;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tempfile::TempDir;
use tracing_latency::Builder;

use crate::program::metrics_to;
use crate::receiver::{Mock, Protocol, protocols};

/// A receiver that demands a client certificate, and the PEM files of both sides.
fn setup(protocol: Protocol) -> (Mock, TempDir) {
    let [server, client] =
        [(); 2].map(|()| generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let folder = tempfile::tempdir().unwrap();
    let as_on_windows = |pem: String| format!("\u{feff}{}\r\n", pem.replace('\n', " \r\n"));
    for (name, pem) in [
        ("server.pem", server.cert.pem()),
        ("server.key", server.signing_key.serialize_pem()),
        ("client.pem", client.cert.pem()),
        ("client.key", client.signing_key.serialize_pem()),
    ] {
        std::fs::write(folder.path().join(name), as_on_windows(pem)).unwrap();
    }

    #[allow(deprecated, reason = "it is the provider that the crate builds in")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut clients = RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(clients.into(), provider.clone());
    let key = PrivatePkcs8KeyDer::from(server.signing_key.serialize_der());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(vec![server.cert.der().clone()], key.into())
        .unwrap();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    (Mock::start_with(protocol, Some(Arc::new(config).into())), folder)
}

fn with_files(mock: &Mock, folder: &TempDir, files: [&str; 3]) -> Builder {
    let settings =
        ["CERTIFICATE", "METRICS_CLIENT_CERTIFICATE", "CLIENT_KEY"].into_iter().zip(files);
    settings.filter(|(_, file)| !file.is_empty()).fold(metrics_to(mock), |builder, (name, file)| {
        let path = folder.path().join(file).display().to_string();
        builder.otel(format!("OTEL_EXPORTER_OTLP_{name}"), path)
    })
}

#[test]
fn data_flows_only_when_each_side_trusts_the_other() {
    for protocol in protocols() {
        let (mock, folder) = setup(protocol);
        let send = |files| with_files(&mock, &folder, files).build().unwrap().shutdown();
        let untrusted = send(["client.pem", "client.pem", "client.key"]).unwrap_err();
        assert!(untrusted.to_string().contains("certificate"), "{untrusted}");
        send(["", "client.pem", "client.key"]).unwrap_err();
        send(["server.pem", "", ""]).unwrap_err();
        assert_eq!(mock.exports().len(), 0);
        send(["server.pem", "client.pem", "client.key"]).unwrap();
        assert_eq!(mock.exports().len(), 1);
    }
}

#[test]
fn a_key_that_does_not_fit_its_certificate_is_a_bad_setting() {
    let (mock, folder) = setup(Protocol::Http);
    let builder = with_files(&mock, &folder, ["server.pem", "client.pem", "server.key"]);
    assert!(builder.build().unwrap_err().to_string().contains("does not fit"));
}
