//! The configuration file. `docs/configuration.md` explains each key.

mod auth;
mod changes;
mod file;
mod kafka;
mod load;
mod namespace;
mod secret;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use seawall_shared::ids::Namespace;
use seawall_shared::lanes::Lanes;
use serde::Deserialize;

pub use self::auth::{AdminScope, AuthConfig, ServiceScope, TokenConfig};
pub use self::changes::{ChangesConfig, FollowConfig, WebAddress, WebhookConfig};
pub use self::file::{ConfigFile, Reloaded};
pub use self::kafka::KafkaConfig;
pub use self::namespace::{Access, BinaryId, NamespaceConfig, SourceConfig, WatchConfig};
pub use self::secret::Secret;
use crate::model::{Declarations, Policies};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(60 * 60);

/// Declares a section: each key with its type and its default. Unknown keys are refused.
macro_rules! section {
    ($(#[$outer:meta])* $name:ident { $($(#[$attribute:meta])* $key:ident: $type:ty = $default:expr),* $(,)? }) => {
        $(#[$outer])*
        #[derive(Clone, Debug, Deserialize)]
        #[serde(deny_unknown_fields, default)]
        pub struct $name {
            $($(#[$attribute])* pub $key: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}
use section;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default)]
    pub server: ServerConfig,
    #[serde(default)]
    pub log: LogConfig,
    /// Exactly one of this and the next is there.
    pub mysql: Option<MysqlConfig>,
    pub sqlite: Option<SqliteConfig>,
    pub redis: Option<RedisConfig>,
    pub kafka: Option<KafkaConfig>,
    pub changes: Option<ChangesConfig>,
    #[serde(default)]
    pub likes: LikesConfig,
    #[serde(default)]
    pub cache: CacheConfig,
    #[serde(default)]
    pub hot: HotConfig,
    #[serde(default)]
    pub auth: AuthConfig,
    #[serde(default)]
    pub limits: LimitsConfig,
    #[serde(default)]
    pub namespaces: BTreeMap<Namespace, NamespaceConfig>,
}

impl Config {
    pub fn sources(&self) -> impl Iterator<Item = (&Namespace, &SourceConfig)> {
        self.namespaces.iter().filter_map(|(ns, namespace)| Some((ns, namespace.source.as_ref()?)))
    }

    pub fn policies(&self) -> Policies {
        self.namespaces.iter().map(|(ns, namespace)| (ns.clone(), namespace.policy())).collect()
    }

    pub fn reactions(&self) -> Declarations {
        self.namespaces.iter().filter_map(|(ns, namespace)| Some((ns.clone(), namespace.reactions()?))).collect()
    }
}

section!(ServerConfig {
    listen: SocketAddr = ([127, 0, 0, 1], 8080).into(),
    admin_listen: SocketAddr = ([127, 0, 0, 1], 8081).into(),
    cors_origins: Vec<String> = Vec::new(),
    trusted_proxies: Vec<ipnet::IpNet> = Vec::new(),
    max_connections: NonZeroU32 = nonzero(4_096),
    #[serde(with = "humantime_serde")]
    idle_timeout: Duration = 2 * MINUTE,
    demo: bool = false,
});

section!(LogConfig { level: LogLevel = LogLevel::Info, format: LogFormat = LogFormat::Json });

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Json,
    Text,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MysqlConfig {
    pub url: Secret,
    pub ca_file: Option<PathBuf>,
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SqliteConfig {
    /// In the file, a relative one starts at the file's folder.
    pub path: PathBuf,
}

section!(RedisConfig {
    #[serde(deserialize_with = "secret::list")]
    urls: Vec<Secret> = Vec::new(),
    prefix: String = "seawall".into(),
    ca_file: Option<PathBuf> = None,
    server_name: Option<String> = None,
    cert_file: Option<PathBuf> = None,
    key_file: Option<PathBuf> = None,
    #[serde(with = "humantime_serde")]
    timeout: Duration = Duration::from_millis(750),
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ack {
    Replica,
    Database,
}

section!(LikesConfig {
    ack: Ack = Ack::Replica,
    lanes: Lanes = Lanes::default(),
    outbox_limit: NonZeroU64 = nonzero(5_000_000).into(),
    #[serde(with = "humantime_serde")]
    idle_time: Duration = HOUR,
    redis_target_mb: Option<NonZeroU32> = None,
    #[serde(with = "humantime_serde")]
    tombstone_ttl: Duration = 30 * 24 * HOUR,
    #[serde(with = "humantime_serde")]
    reconcile_every: Duration = HOUR,
});

section!(CacheConfig { items_mb: u32 = 64, counts_mb: u32 = 64 });

section!(HotConfig {
    threshold: NonZeroU32 = nonzero(1_000),
    #[serde(with = "humantime_serde")]
    cool_down: Duration = Duration::from_secs(30),
});

section!(LimitsConfig {
    likes_per_user: Rate = Rate { count: nonzero(100), per: Duration::from_secs(10) },
    visitors_per_address: Rate = Rate { count: nonzero(30), per: MINUTE },
});

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    pub count: NonZeroU32,
    #[serde(with = "humantime_serde")]
    pub per: Duration,
}

fn nonzero(number: u32) -> NonZeroU32 {
    NonZeroU32::new(number).unwrap_or(NonZeroU32::MIN)
}
