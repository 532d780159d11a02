//! Accepting connections, and ending them gracefully.

use std::convert::Infallible;
use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use seawall_shared::freshness::NEVER_CACHED;
use seawall_shared::problem::{self, Problem};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connections::{Connection, Connections};
use super::router::Port;
use crate::app::App;
use crate::config::ServerConfig;

/// Room for the longest URL and token, and some cookies.
const HEAD_BYTES: usize = 40 * 1024;
const ADMIN_CONNECTIONS: usize = 256;
const LISTEN_BACKLOG: u32 = 4_096;
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(10);

type LatestPort = Arc<ArcSwap<Port>>;

pub struct Server {
    public: TcpListener,
    admin: TcpListener,
}

impl Server {
    pub fn bind(config: &ServerConfig) -> anyhow::Result<Self> {
        let wanted = u64::from(config.max_connections.get()) + 2 * ADMIN_CONNECTIONS as u64;
        if let Ok(allowed) = rlimit::increase_nofile_limit(wanted)
            && allowed < wanted
        {
            tracing::warn!(allowed, wanted, "the limit on open files is too low for server.max_connections");
        }
        let listen =
            |key: &str, address| listen(address).with_context(|| format!("server.{key}: cannot listen on {address}"));
        Ok(Self { public: listen("listen", config.listen)?, admin: listen("admin_listen", config.admin_listen)? })
    }

    /// Serves until `stop`, and then until every request that was accepted has its answer. Each request goes to the
    /// latest of `apps`, also on a connection that is older.
    pub async fn run(self, mut apps: watch::Receiver<Arc<App>>, stop: CancellationToken) {
        let app = apps.borrow_and_update().clone();
        let ServerConfig { listen, admin_listen, max_connections, idle_timeout, .. } = app.config.server;
        let [public, admin] =
            [Port::public, Port::admin].map(|port| Arc::new(ArcSwap::from_pointee(port(app.clone()))));
        drop(app);
        let follow = stop.run_until_cancelled(async {
            while apps.changed().await.is_ok() {
                let app = apps.borrow_and_update().clone();
                public.store(Arc::new(Port::public(app.clone())));
                admin.store(Arc::new(Port::admin(app)));
                tracing::info!("reloaded the config");
            }
        });
        let tasks = TaskTracker::new();
        tracing::info!(public = %listen, admin = %admin_listen, "listening");
        tokio::join!(
            accept(self.public, &public, max_connections.get() as usize, idle_timeout, &tasks, &stop),
            accept(self.admin, &admin, ADMIN_CONNECTIONS, idle_timeout, &tasks, &stop),
            follow,
        );
        tasks.close();
        _ = tokio::time::timeout(SHUTDOWN_PATIENCE, tasks.wait()).await;
    }
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

async fn accept(
    listener: TcpListener,
    port: &LatestPort,
    most: usize,
    idle_timeout: Duration,
    tasks: &TaskTracker,
    stop: &CancellationToken,
) {
    let connections = Connections::new(most);
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => match connections.admit() {
                    Some(connection) => {
                        _ = tasks.spawn(serve(stream, peer.ip(), port.clone(), connection, stop.child_token()))
                    }
                    None => turn_away(stream),
                },
                Err(error) => {
                    tracing::warn!(%error, "failed at accepting a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    tokio::select! {
        () = stop.cancelled() => {}
        _ = connections.close_idle(idle_timeout) => {}
        () = accept => {}
    }
}

async fn serve(mut stream: TcpStream, peer: IpAddr, port: LatestPort, connection: Connection, stop: CancellationToken) {
    answer_requests(&mut stream, peer, &port, &connection, stop).await;
    if connection.was_crowded_out() {
        turn_away(stream);
    }
}

async fn answer_requests(
    stream: &mut TcpStream,
    peer: IpAddr,
    port: &LatestPort,
    connection: &Connection,
    stop: CancellationToken,
) {
    let service = service_fn(|request| async move {
        Ok::<_, Infallible>(connection.while_busy(port.load_full().answer(request, peer, connection)).await)
    });
    let mut http =
        std::pin::pin!(http1::Builder::new().max_buf_size(HEAD_BYTES).serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        biased;
        _ = &mut http => {}
        () = connection.must_close() => {}
        () = stop.cancelled() => {
            http.as_mut().graceful_shutdown();
            _ = http.await;
        }
    }
}

/// A reply this short fits the socket's buffer, so refusing costs no task and no waiting.
fn turn_away(stream: TcpStream) {
    let body = Problem::unavailable("the origin has too many connections").to_json();
    let head = format!(
        "content-type: {}\r\ncache-control: {NEVER_CACHED}\r\ncontent-length: {}",
        problem::CONTENT_TYPE,
        body.len()
    );
    let reply =
        format!("HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n{head}\r\n\r\n{body}");
    _ = stream.into_std().and_then(|mut stream| stream.write_all(reply.as_bytes()));
}
