//! Connections, and what keeps one client from holding up the others.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use host_core::{Fault, Size};
use host_harness::Config;
use host_service::{Service, log};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

const MOST_CONNECTIONS: usize = 20_000;
const BACKLOG: u32 = 4096;
const LARGEST_HEAD: Size = Size::kibibytes(64);

/// After a drain, for the last answers to go out.
const FAREWELL: Duration = Duration::from_secs(2);

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    /// Where it listens, as a URL.
    pub url: String,
}

impl Listener {
    pub fn bind(address: SocketAddr, config: &Config) -> Result<Self, Fault> {
        let tls = config.server_identity()?.map(|identity| TlsAcceptor::from(identity.tls));
        let listen = || {
            let socket =
                if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            socket.listen(BACKLOG).and_then(|socket| Ok((socket.local_addr()?, socket)))
        };
        let (bound, socket) = listen().map_err(|error| {
            Fault::new(
                format!("cannot listen on {address}: {error}"),
                "choose another address with --listen",
            )
        })?;
        Ok(Self {
            socket,
            url: format!("{}://{bound}", if tls.is_some() { "https" } else { "http" }),
            tls,
        })
    }

    /// Serves until `stop`, and then through the drain, in which it refuses new work.
    pub async fn serve(self, service: Arc<Service>, stop: CancellationToken) {
        raise_file_limit();
        let (closing, connections) = (CancellationToken::new(), TaskTracker::new());
        let patience = service.settings.client_timeout.0;
        let connection = Connection {
            router: crate::routes::router(&service, &self.url),
            tls: self.tls,
            patience,
            closing: closing.clone(),
        };
        let accepting = async {
            let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
            while let Ok(place) = Arc::clone(&room).acquire_owned().await {
                match self.socket.accept().await {
                    Ok((stream, _)) => {
                        drop(connections.spawn(connection.clone().serve(stream, place)))
                    }
                    Err(error) => {
                        log(
                            "warning",
                            "a connection could not be accepted",
                            json!({"cause": error.to_string()}),
                        );
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        };
        tokio::select! {
            () = accepting => {}
            () = async { stop.cancelled().await; service.drain().await } => {}
        }
        closing.cancel();
        connections.close();
        drop(timeout(FAREWELL, connections.wait()).await);
    }
}

#[derive(Clone)]
struct Connection {
    router: Router,
    tls: Option<TlsAcceptor>,
    patience: Duration,
    closing: CancellationToken,
}

impl Connection {
    /// Whatever goes wrong here is the client's, and costs only its connection.
    async fn serve(self, stream: TcpStream, _place: impl Send) {
        drop(stream.set_nodelay(true));
        // The kernel then cuts off a client that takes nothing of what it is sent.
        #[cfg(target_os = "linux")]
        let _ = rustix::net::sockopt::set_tcp_user_timeout(
            &stream,
            self.patience.as_millis().try_into().unwrap_or(u32::MAX),
        );
        match &self.tls {
            None => self.speak(stream).await,
            Some(tls)
                if let Ok(Ok(stream)) =
                    Box::pin(timeout(self.patience, tls.accept(stream))).await =>
            {
                Box::pin(self.speak(stream)).await
            }
            Some(_) => {}
        }
    }

    async fn speak(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(self.patience)
            .max_buf_size(LARGEST_HEAD.0);
        let mut connection =
            std::pin::pin!(builder.serve_connection(
                TokioIo::new(stream),
                TowerToHyperService::new(self.router.clone())
            ));
        if self.closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            drop(connection.await);
        }
    }
}

/// Each running session holds a connection or two, and the usual soft limit is 1,024.
fn raise_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

        let most = getrlimit(Resource::Nofile).maximum;
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }) {
            log(
                "warning",
                "the limit on open files could not be raised",
                json!({"cause": error.to_string()}),
            );
        }
    }
}
