//! Parsing a config, laying the environment over it, and checking what types alone cannot.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use seawall_shared::cors::Cors;
use seawall_shared::keys::{FORMAT, Keyspace};
use seawall_shared::limits::SECRET_MIN_BYTES;
use seawall_shared::token::Issuer;
use seawall_shared::url::is_web_url;
use toml::{Table, Value};

use super::{Config, ConfigFile, HOUR, KafkaConfig, Secret};

const OVERRIDE_PREFIX: &str = "SEAWALL__";

impl Config {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        Ok(ConfigFile::open(path)?.1)
    }

    #[cfg(test)]
    pub fn parse(text: &str, variables: impl IntoIterator<Item = (String, String)>) -> anyhow::Result<Self> {
        Self::from_table(table_of(text, variables)?)
    }

    pub(super) fn from_table(table: Table) -> anyhow::Result<Self> {
        let config: Self = serde_path_to_error::deserialize(table).map_err(|error| match error.path().to_string() {
            top if top == "." => anyhow!("{}", error.inner().message()),
            path => anyhow!("{path}: {}", error.inner().message()),
        })?;
        config.check()?;
        Ok(config)
    }

    fn check(&self) -> anyhow::Result<()> {
        self.check_stores()?;
        Cors::new(self.server.cors_origins.clone()).map_err(|cause| anyhow!("server.cors_origins: {cause}"))?;
        self.check_auth()?;

        let (ms, year) = (Duration::from_millis(1), 365 * 24 * HOUR);
        let within = |key: &str, value: Duration, least: Duration, most: Duration| {
            ensure!((least..=most).contains(&value), "{key}: must be from {least:?} to {most:?}");
            Ok(())
        };
        self.redis.iter().try_for_each(|redis| within("redis.timeout", redis.timeout, 10 * ms, 10_000 * ms))?;
        let mysql_timeout = |key: &str, given: Option<Duration>| {
            given.map_or(Ok(()), |timeout| within(key, timeout, 100 * ms, 10_000 * ms))
        };
        mysql_timeout("mysql.timeout", self.mysql.as_ref().and_then(|mysql| mysql.timeout))?;
        within("server.idle_timeout", self.server.idle_timeout, 1_000 * ms, 24 * HOUR)?;
        within("likes.idle_time", self.likes.idle_time, 1_000 * ms, year)?;
        within("likes.tombstone_ttl", self.likes.tombstone_ttl, 1_000 * ms, 10 * year)?;
        within("likes.reconcile_every", self.likes.reconcile_every, 1_000 * ms, year)?;
        if let Some(changes) = &self.changes {
            within("changes.retention", changes.retention, 1_000 * ms, year)?;
            changes.check().map_err(|cause| anyhow!("changes.{cause:#}"))?;
        }
        within("hot.cool_down", self.hot.cool_down, 500 * ms, HOUR)?;
        within("limits.likes_per_user.per", self.limits.likes_per_user.per, ms, 24 * HOUR)?;
        within("limits.visitors_per_address.per", self.limits.visitors_per_address.per, ms, 24 * HOUR)?;
        for (name, namespace) in &self.namespaces {
            let key = |key: &str| format!("namespaces.{name}.{key}");
            namespace.check_reactions().map_err(|cause| anyhow!(key(&cause.to_string())))?;
            within(&key("memory_ttl"), namespace.memory_ttl, Duration::ZERO, 2_000 * ms)?;
            within(&key("redis_ttl"), namespace.redis_ttl, ms, year)?;
            within(&key("missing_ttl"), namespace.missing_ttl, ms, year)?;
            within(&key("source_lag"), namespace.source_lag, Duration::ZERO, HOUR)?;
            mysql_timeout(&key("source.timeout"), namespace.source.as_ref().and_then(|source| source.timeout))?;
            within(&key("max_stale"), namespace.max_stale, Duration::ZERO, year)?;
        }
        Ok(())
    }

    fn check_stores(&self) -> anyhow::Result<()> {
        match (&self.mysql, &self.sqlite) {
            (None, None) => bail!("a database is needed: add a [mysql] or a [sqlite] section"),
            (Some(_), Some(_)) => bail!("there is both a [mysql] and a [sqlite] section: remove one"),
            (_, sqlite) => {
                let names_a_file = sqlite.iter().all(|sqlite| sqlite.path.file_name().is_some());
                ensure!(names_a_file, "sqlite.path: must name a file");
            }
        }
        for (name, namespace) in self.namespaces.iter().filter(|_| self.mysql.is_none()) {
            let has_server = namespace.source.iter().all(|source| source.url.is_some());
            ensure!(
                has_server,
                "namespaces.{name}.source: needs a url, since there is no [mysql] section to take it from"
            );
        }
        if let Some(redis) = &self.redis {
            ensure!(!redis.urls.is_empty(), "redis.urls: at least one URL is needed");
            Keyspace::new(&redis.prefix, FORMAT, self.likes.lanes).map_err(|cause| anyhow!("redis.prefix: {cause}"))?;
        }
        ensure!(self.kafka.is_none() || self.redis.is_some(), "kafka: needs a [redis] section, whose outboxes feed it");
        self.kafka.iter().try_for_each(KafkaConfig::check)
    }

    fn check_auth(&self) -> anyhow::Result<()> {
        let auth = &self.auth;
        let lists: [(&str, Vec<&Secret>); 4] = [
            ("jwt_secrets", auth.jwt_secrets.iter().collect()),
            ("visitor_secrets", auth.visitor_secrets.iter().collect()),
            ("service_tokens", auth.service_tokens.iter().map(|entry| &entry.token).collect()),
            ("admin_tokens", auth.admin_tokens.iter().map(|entry| &entry.token).collect()),
        ];
        let mut seen = std::collections::HashMap::new();
        for (key, secret) in
            lists.iter().flat_map(|(key, secrets)| secrets.iter().map(move |secret| (key, secret.expose())))
        {
            ensure!(
                secret.len() >= SECRET_MIN_BYTES,
                "auth.{key}: each must have at least {SECRET_MIN_BYTES} characters"
            );
            if let Some(other) = seen.insert(secret, key) {
                bail!("auth.{key}: a secret is also in auth.{other}, and each must be used once");
            }
        }
        if let Some(url) = &auth.jwks_url {
            ensure!(is_web_url(url), "auth.jwks_url: must be an HTTP(S) URL");
            ensure!(
                auth.issuer.is_some() && auth.audience.is_some(),
                "auth.jwks_url: needs auth.issuer and auth.audience. For tokens without an \"aud\", use [[auth.issuers]]"
            );
        }
        Issuer::check_all(&auth.issuers()).map_err(|cause| anyhow!("auth.issuers: {cause}"))?;
        let limits = auth.service_tokens.iter().map(|entry| &entry.namespaces);
        let mut named = limits.chain(auth.admin_tokens.iter().map(|entry| &entry.namespaces)).flatten().flatten();
        if let Some(unknown) = named.find(|ns| !self.namespaces.contains_key(*ns)) {
            bail!("auth: a token is limited to the namespace \"{unknown}\", which is not declared");
        }
        Ok(())
    }
}

pub(super) fn table_of(text: &str, variables: impl IntoIterator<Item = (String, String)>) -> anyhow::Result<Table> {
    // The parser's own rendering quotes the line, which may hold a secret.
    let mut table: Table = text.parse().map_err(|error: toml::de::Error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        anyhow!("line {}: {}", before.matches('\n').count() + 1, error.message())
    })?;
    for (name, value) in variables {
        if let Some(path) = name.strip_prefix(OVERRIDE_PREFIX) {
            set(&mut table, &path.to_lowercase(), value).with_context(|| name.clone())?;
        }
    }
    Ok(table)
}

/// Sets `a__b__c`. The text is read as a TOML value if it is one, and as a string otherwise.
fn set(table: &mut Table, path: &str, text: String) -> anyhow::Result<()> {
    match path.split_once("__") {
        None => _ = table.insert(path.to_owned(), text.parse().unwrap_or(Value::String(text))),
        Some((section, rest)) => match table.entry(section).or_insert_with(|| Table::new().into()) {
            Value::Table(inner) => set(inner, rest, text)?,
            _ => bail!("{section} is not a section"),
        },
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Ack;

    const LEAST: &str = "mysql.url = 'mysql://db/seawall'\nredis.urls = ['redis://cache']\n";

    fn refusal(more: &str) -> String {
        format!("{:#}", Config::parse(&format!("{LEAST}{more}"), []).unwrap_err())
    }

    #[test]
    fn the_environment_wins_over_the_file() {
        let variables = [
            ("SEAWALL__LIKES__ACK", "database"),
            ("SEAWALL__LIKES__LANES", "64"),
            ("SEAWALL__REDIS__URLS", "['redis://a', 'redis://b']"),
            ("SEAWALL__AUTH__JWT_SECRETS", "abcdefghijklmnopqrstuvwxyz012345"),
            ("SEAWALL_BIN", "not ours"),
        ];
        let config = Config::parse(LEAST, variables.map(|(name, value)| (name.into(), value.into()))).unwrap();
        assert_eq!((config.likes.ack, config.likes.lanes.count()), (Ack::Database, 64));
        assert_eq!((config.redis.unwrap().urls.len(), config.auth.jwt_secrets.len()), (2, 1));
    }

    #[test]
    fn a_wrong_key_or_value_is_named() {
        for (more, start) in [
            ("likes.akc = 'replica'", "likes.akc: unknown field `akc`"),
            ("likes.ack = 'fast'", "likes.ack: unknown variant `fast`"),
            ("likes.lanes = 2000", "likes.lanes: the number of lanes"),
            ("namespaces.posts.redis_ttl = 'soon'", "namespaces.posts.redis_ttl: invalid value"),
            ("namespaces.posts.memory_ttl = '1m'", "namespaces.posts.memory_ttl: must be from"),
            ("namespaces.posts.id_pattern = 'a)|(b'", "namespaces.posts.id_pattern: "),
            ("namespaces.Posts.visitors = true", "namespaces.Posts: a namespace is"),
            ("kafka.topic = 'likes'", "kafka.brokers: at least one"),
            ("kafka.brokers = ['kafka://a:9092']", "kafka.brokers: each must be host:port"),
            ("kafka = { brokers = 'a:9092', topic = '^.*' }", "kafka.topic: must be 1 to 249"),
            ("kafka = { brokers = 'a:9092', partitions = 0 }", "kafka.partitions: invalid value"),
            ("kafka = { brokers = 'a:9092', dead_letter_topic = 'like_events' }", "kafka.dead_letter_topic: must"),
            ("kafka = { brokers = 'a:9092', ca_file = 'absent.pem' }", "kafka.ca_file: absent.pem does not exist"),
            ("kafka.sasl = { mechanism = 'PLAIN', username = 'a' }", "kafka.sasl: missing field `password`"),
            ("auth.jwks_url = 'https://id.example/keys'", "auth.jwks_url: needs auth.issuer"),
            ("auth.issuers = [{ issuer = 'a', jwks_url = 'https://a' }]", "auth.issuers: the issuer \"a\" needs an"),
            ("auth.issuers = [{ issuer = 'a', aud = 'b' }]", "auth.issuers[0].aud: unknown field `aud`"),
            ("changes.retention = '0s'", "changes.retention: must be from"),
            ("changes.region = 'US East'", "changes.region: must be 1 to 32"),
            ("changes.webhooks = [{ url = 'ftp://a', secret = '' }]", "changes.webhooks[0].url: must be an HTTP(S)"),
            ("changes.webhooks = [{ url = 'http://a', secret = 'whsec_YQ==' }]", "changes.webhooks[0].secret: must be"),
            ("changes.follow = [{ url = 'http://a', token = 'b' }]", "changes.follow[0].token: must be"),
            (
                "changes.follow = [{ url = 'http://a', token = 'abcdefghijklmnopqrstuvwxyz012345' }]",
                "changes.region: is needed",
            ),
            ("server.idle_timeout = '0s'", "server.idle_timeout: must be from"),
            ("auth.admin_tokens = [{ token = 'x', scope = [] }]", "auth.admin_tokens: unknown field `scope`"),
        ] {
            assert!(refusal(more).starts_with(start), "{}", refusal(more));
        }
    }

    #[test]
    fn there_is_one_database_and_perhaps_no_redis() {
        let said = |text: &str| Config::parse(text, []).map(drop).map_err(|error| error.to_string());
        assert_eq!(said("sqlite.path = 'seawall.db'"), Ok(()));
        assert_eq!(said("mysql.url = 'mysql://db/seawall'"), Ok(()));
        assert!(said("").unwrap_err().starts_with("a database is needed"));
        assert!(refusal("sqlite.path = 'seawall.db'").starts_with("there is both"));
        assert_eq!(said("sqlite.path = ''").unwrap_err(), "sqlite.path: must name a file");
        assert!(
            said("sqlite.path = 'a.db'\nkafka.brokers = 'a:9092'").unwrap_err().starts_with("kafka: needs a [redis]")
        );
    }

    #[test]
    fn no_message_repeats_a_secret() {
        for more in ["auth.jwt_secrets = ['424242", "auth.jwt_secrets = ['424242']", "auth.service_tokens = [424242]"] {
            assert!(!refusal(more).contains("424242"), "{}", refusal(more));
        }
    }
}
