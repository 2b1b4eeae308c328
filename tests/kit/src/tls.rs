//! A private certificate authority, and servers that it has signed for.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::Server;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

#[derive(PartialEq)]
pub enum Clients {
    Anyone,
    /// Only those with a certificate from the same authority.
    Certified,
}

impl Authority {
    pub fn valid_until(year: i32) -> Self {
        let mut parameters = parameters(year);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, "Test authority");
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for the loopback address, and its key, in PEM.
    pub fn issue(&self, year: i32) -> String {
        let key = KeyPair::generate().unwrap();
        parameters(year).signed_by(&key, &self.0).unwrap().pem() + &key.serialize_pem()
    }

    /// `identity` is from [`Self::issue`].
    pub fn serve(&self, identity: &str, clients: Clients, router: Router) -> Server {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = match clients {
            Clients::Anyone => WebPkiClientVerifier::no_client_auth(),
            Clients::Certified => {
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                    .build()
                    .unwrap()
            }
        };
        let (certificate, key) = (
            CertificateDer::from_pem_slice(identity.as_bytes()),
            PrivateKeyDer::from_pem_slice(identity.as_bytes()),
        );
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate.unwrap()], key.unwrap());
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        Server::with(async move |listener| {
            axum::serve(TlsListener(listener, acceptor), router).await.unwrap()
        })
    }
}

fn parameters(last_year: i32) -> CertificateParams {
    let mut parameters = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    parameters.not_after = rcgen::date_time_ymd(last_year, 1, 1);
    parameters
}

struct TlsListener(TcpListener, TlsAcceptor);

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = self.0.accept().await.unwrap();
            stream.set_nodelay(true).unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
