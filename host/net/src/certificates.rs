//! Certificate files, and how long certificates have left.

use std::path::Path;
use std::sync::Arc;

use host_core::{Fault, Finding, Size, disk};
use jiff::Timestamp;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Time enough to get a new certificate across an air gap.
const WARNING_DAYS: i64 = 30;

pub fn read(what: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, Fault> {
    let found = in_pem(&disk::read(what, path, Size::mebibytes(4))?);
    if found.is_empty() {
        let message = format!("{} holds no PEM certificate", path.display());
        return Err(Fault::new(message, "for a DER file, run `openssl x509 -inform der -in FILE`"));
    }
    Ok(found)
}

pub fn in_pem(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(without_mark(pem)).flatten().collect()
}

fn without_mark(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

/// What a server shows its clients.
pub struct Identity {
    pub tls: Arc<ServerConfig>,
    pub expiry: Finding,
}

impl Identity {
    pub fn read(certificate: &Path, key: &Path) -> Result<Self, Fault> {
        let what = "the server's certificate";
        let (chain, pem) =
            (read(what, certificate)?, disk::read("the server's key", key, Size::mebibytes(1))?);
        let key = PrivateKeyDer::from_pem_slice(without_mark(&pem)).map_err(|_| {
            Fault::new(format!("{} holds no PEM key", key.display()), "give one with no password")
        })?;
        let expiry = expiry(what, &chain[0]);
        let tls = ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| {
            Fault::new(
                format!("cannot set up TLS: {error}"),
                "give the key that belongs to the certificate",
            )
        })?;
        Ok(Self { tls: tls.into(), expiry })
    }
}

/// A file of authorities is good for as long as any one of them is.
pub fn expiry_of_authorities(path: &Path) -> Finding {
    let what = format!("the CA file {}", path.display());
    match read("the CA file", path) {
        Ok(all) => {
            expiry(&what, all.iter().max_by_key(|der| valid_until(der)).map_or(&[], |der| der))
        }
        Err(fault) => Finding::Fault(fault),
    }
}

/// `what` names the certificate.
pub fn expiry(what: &str, der: &[u8]) -> Finding {
    let renew =
        |message| Fault::new(message, "get a new certificate, or correct this machine's clock");
    let Some(end) = valid_until(der) else {
        return Finding::Fault(Fault::new(
            format!("{what} cannot be read as X.509"),
            "get a new certificate",
        ));
    };
    let (day, seconds_left) = (end.strftime("%F"), end.as_second() - Timestamp::now().as_second());
    match seconds_left.div_euclid(24 * 60 * 60) {
        ..0 => Finding::Fault(renew(format!("{what} expired on {day}"))),
        0..WARNING_DAYS => Finding::Note(renew(format!("{what} expires on {day}"))),
        _ => Finding::Passed(format!("{what} is valid until {day}")),
    }
}

/// Of the server that sent `response` to a client built with `tls_info(true)`.
pub fn expiry_of_server(what: &str, response: &reqwest::Response) -> Option<Finding> {
    let der = response.extensions().get::<reqwest::tls::TlsInfo>()?.peer_certificate()?;
    Some(expiry(&format!("the certificate of {what}"), der))
}

/// What to do about a connection that failed for this reason, if the reason is a certificate.
pub fn advice(reason: &str) -> Option<&'static str> {
    let reason = reason.to_lowercase();
    let about = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    if about(&["certificaterequired", "badcertificate", "unknownca"]) {
        Some("grant a client certificate that the server accepts")
    } else if !about(&["certificate"]) {
        None
    } else if about(&["expired", "not valid yet"]) {
        Some("renew the server's certificate, or correct this machine's clock")
    } else if about(&["not valid for"]) {
        Some("use a host name that the server's certificate lists")
    } else {
        Some("set `ca_file` to the authority that signed the server's certificate")
    }
}

fn valid_until(der: &[u8]) -> Option<Timestamp> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    Some(
        Timestamp::from_second(certificate.validity().not_after.timestamp())
            .unwrap_or(Timestamp::MAX),
    )
}
