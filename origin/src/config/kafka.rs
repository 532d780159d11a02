//! The `[kafka]` section.

use std::num::NonZeroU16;
use std::path::PathBuf;

use anyhow::ensure;
use serde::Deserialize;

use super::{Secret, secret, section};

const DEFAULT_PARTITIONS: NonZeroU16 = NonZeroU16::new(16).expect("it is not 0");
const TOPIC_NAME_BYTES: usize = 249;

section!(#[cfg_attr(not(feature = "kafka"), allow(dead_code, reason = "only the client reads some keys"))] KafkaConfig {
    #[serde(deserialize_with = "secret::list")]
    brokers: Vec<String> = Vec::new(),
    topic: String = "like_events".into(),
    dead_letter_topic: Option<String> = None,
    group: String = "seawall".into(),
    partitions: NonZeroU16 = DEFAULT_PARTITIONS,
    produce: bool = true,
    consume: bool = true,
    tls: bool = false,
    ca_file: Option<PathBuf> = None,
    cert_file: Option<PathBuf> = None,
    key_file: Option<PathBuf> = None,
    sasl: Option<Sasl> = None,
});

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sasl {
    pub mechanism: String,
    pub username: String,
    pub password: Secret,
}

impl KafkaConfig {
    pub fn dead_letter_topic(&self) -> String {
        self.dead_letter_topic.clone().unwrap_or_else(|| format!("{}_dead", self.topic))
    }

    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(!self.brokers.is_empty(), "kafka.brokers: at least one is needed");
        let is_address = |broker: &String| {
            broker.rsplit_once(':').is_some_and(|(host, port)| {
                !host.is_empty() && !host.contains(['/', ',', ' ', '@']) && port.parse::<NonZeroU16>().is_ok()
            })
        };
        ensure!(self.brokers.iter().all(is_address), "kafka.brokers: each must be host:port");
        for (key, name) in
            [("topic", &self.topic), ("dead_letter_topic", &self.dead_letter_topic()), ("group", &self.group)]
        {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
            ensure!(
                (1..=TOPIC_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_allowed),
                "kafka.{key}: must be 1 to {TOPIC_NAME_BYTES} letters, digits, _, - and ."
            );
        }
        ensure!(self.dead_letter_topic() != self.topic, "kafka.dead_letter_topic: must differ from kafka.topic");
        ensure!(self.cert_file.is_some() == self.key_file.is_some(), "kafka.cert_file: goes with kafka.key_file");
        for (key, file) in [("ca_file", &self.ca_file), ("cert_file", &self.cert_file), ("key_file", &self.key_file)] {
            if let Some(file) = file {
                ensure!(file.is_file(), "kafka.{key}: {} does not exist", file.display());
            }
        }
        if let Some(Sasl { mechanism, username, password }) = &self.sasl {
            ensure!(
                ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].contains(&mechanism.as_str()),
                "kafka.sasl.mechanism: must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"
            );
            ensure!(
                !username.is_empty() && !password.expose().is_empty(),
                "kafka.sasl: needs a username and a password"
            );
        }
        Ok(())
    }
}
