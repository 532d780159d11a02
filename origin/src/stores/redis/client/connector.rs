//! Opening a connection to any node, with the first URL's password and the config's TLS settings.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use redis::aio::MultiplexedConnection;
use redis::io::AsyncDNSResolver;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, ProtocolVersion, PushInfo,
    RedisFuture, TlsCertificates,
};
use tokio::sync::mpsc::UnboundedSender;

use super::node::failure;
use super::topology::Address;
use crate::config::RedisConfig;
use crate::support::StoreResult;

/// The caller sets the time limits.
#[derive(Clone)]
pub struct Connector {
    template: ConnectionInfo,
    /// What every node's certificate is checked against, in place of the node's own address.
    server_name: Option<String>,
}

impl Connector {
    pub fn new(mut template: ConnectionInfo, config: &RedisConfig) -> anyhow::Result<Self> {
        let read = |key: &str, path: &Option<PathBuf>| {
            let read = |path: &PathBuf| std::fs::read(path).with_context(|| format!("redis.{key}: {}", path.display()));
            path.as_ref().map(read).transpose()
        };
        let root_cert = read("ca_file", &config.ca_file)?;
        let client_tls = match (read("cert_file", &config.cert_file)?, read("key_file", &config.key_file)?) {
            (Some(client_cert), Some(client_key)) => Some(ClientTlsConfig { client_cert, client_key }),
            (None, None) => None,
            _ => bail!("redis.cert_file and redis.key_file: set both or neither"),
        };
        if root_cert.is_some() || client_tls.is_some() || config.server_name.is_some() {
            let is_tls = matches!(template.addr(), ConnectionAddr::TcpTls { .. });
            ensure!(is_tls, "redis.urls: must start with rediss:// for ca_file, cert_file or server_name to apply");
            let client = Client::build_with_tls(template, TlsCertificates { client_tls, root_cert });
            template = client.context("redis.ca_file, cert_file or key_file")?.get_connection_info().clone();
        }
        // CLIENT SETINFO would be one more right for an ACL to grant.
        let settings = template.redis_settings().clone().set_skip_set_lib_name();
        let template = template.set_redis_settings(settings).set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(Self { template, server_name: config.server_name.clone() })
    }

    pub async fn connect(&self, address: &Address) -> StoreResult<MultiplexedConnection> {
        self.open(address, self.template.clone(), AsyncConnectionConfig::new()).await
    }

    /// A connection that can subscribe. `pushes` gets the messages, and word of the connection's end.
    pub async fn connect_for_pushes(
        &self,
        address: &Address,
        pushes: UnboundedSender<PushInfo>,
    ) -> StoreResult<MultiplexedConnection> {
        let settings = self.template.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        let config = AsyncConnectionConfig::new().set_push_sender(pushes);
        self.open(address, self.template.clone().set_redis_settings(settings), config).await
    }

    async fn open(
        &self,
        address: &Address,
        info: ConnectionInfo,
        config: AsyncConnectionConfig,
    ) -> StoreResult<MultiplexedConnection> {
        let mut target = info.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut target {
            (*host, *port) = (self.server_name.as_ref().unwrap_or(&address.0).clone(), address.1);
        }
        let config = config.set_connection_timeout(None).set_response_timeout(None);
        let config = config.set_dns_resolver(RealHost(address.0.clone()));
        let client = Client::open(info.set_addr(target)).map_err(failure)?;
        client.get_multiplexed_async_connection_with_config(&config).await.map_err(failure)
    }
}

/// The redis crate checks a certificate against the name that it dials, so the server name is resolved to the node.
struct RealHost(String);

impl AsyncDNSResolver for RealHost {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((self.0.as_str(), port)).await?) as _) })
    }
}
