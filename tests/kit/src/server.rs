use std::net::{SocketAddr, TcpListener};

use axum::Router;
use axum::serve::ListenerExt;
use tokio::sync::oneshot;

/// An HTTP server on a free port of the loopback address, until it is dropped.
pub struct Server {
    pub address: SocketAddr,
    _stop: oneshot::Sender<()>,
}

impl Server {
    pub fn start(router: Router) -> Self {
        Self::with(async move |listener| {
            let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
            axum::serve(listener, router).await.unwrap();
        })
    }

    /// Runs `serve` on a thread and a runtime of its own.
    pub fn with(serve: impl AsyncFnOnce(tokio::net::TcpListener) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (address, (stop, stopped)) = (listener.local_addr().unwrap(), oneshot::channel());
        let serving = async move || {
            tokio::select! {
                () = serve(tokio::net::TcpListener::from_std(listener).unwrap()) => {}
                _ = stopped => {}
            }
        };
        std::thread::spawn(move || crate::runtime().block_on(serving()));
        Self { address, _stop: stop }
    }

    /// A loopback address that refuses connections. It stays bound, so that no other test gets it.
    pub fn closed_address() -> SocketAddr {
        let socket = Box::leak(Box::new(tokio::net::TcpSocket::new_v4().unwrap()));
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        socket.local_addr().unwrap()
    }
}
