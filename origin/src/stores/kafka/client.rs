//! What every librdkafka client of this origin shares: its settings, its log and its errors.

use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};

use crate::config::KafkaConfig;
use crate::support::{StoreError, StoreResult};

pub const NAME: &str = "Kafka";

/// Makes clients, and hears what they report.
#[derive(Clone)]
pub struct Clients {
    settings: ClientConfig,
    last_complaint: Arc<Mutex<Option<String>>>,
}

impl Clients {
    pub fn new(config: &KafkaConfig) -> Self {
        let uses_tls = config.tls || config.ca_file.is_some() || config.cert_file.is_some();
        let protocol = match (config.sasl.is_some(), uses_tls) {
            (false, false) => "plaintext",
            (false, true) => "ssl",
            (true, false) => "sasl_plaintext",
            (true, true) => "sasl_ssl",
        };
        let mut settings = ClientConfig::new();
        settings
            .set("bootstrap.servers", config.brokers.join(","))
            .set("security.protocol", protocol)
            .set("client.id", "seawall")
            .set("allow.auto.create.topics", "false")
            .set("enable.metrics.push", "false")
            .set("reconnect.backoff.max.ms", "1000")
            .set("socket.connection.setup.timeout.ms", "10000")
            .set("socket.keepalive.enable", "true")
            .set("topic.metadata.refresh.interval.ms", "10000");
        for (key, file) in [
            ("ssl.ca.location", &config.ca_file),
            ("ssl.certificate.location", &config.cert_file),
            ("ssl.key.location", &config.key_file),
        ] {
            if let Some(file) = file {
                settings.set(key, file.to_string_lossy());
            }
        }
        if let Some(sasl) = &config.sasl {
            settings
                .set("sasl.mechanism", &sasl.mechanism)
                .set("sasl.username", &sasl.username)
                .set("sasl.password", sasl.password.expose());
        }
        Self { settings, last_complaint: Arc::default() }
    }

    pub fn create<T: FromClientConfigAndContext<Self>>(&self, more: &[(&str, &str)]) -> StoreResult<T> {
        let mut settings = self.settings.clone();
        for (key, value) in more {
            settings.set(*key, *value);
        }
        settings.create_with_context(self.clone()).map_err(|error| match error {
            // Its own rendering quotes the value, which may be the password.
            KafkaError::ClientConfig(_, _, key, _) => StoreError::Refused("librdkafka", format!("{key} is not valid")),
            other => StoreError::Refused("librdkafka", other.to_string()),
        })
    }

    /// A call that cannot connect only times out. Why, such as a wrong password, is reported apart from it.
    pub fn take_complaint(&self) -> Option<String> {
        self.last_complaint.lock().take()
    }
}

/// In an outage these come many times a second, so the breaker's one line stands for them.
impl ClientContext for Clients {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "librdkafka: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(%error, "librdkafka: {reason}");
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *self.last_complaint.lock() = Some(reason.to_owned());
        }
    }
}

impl ConsumerContext for Clients {}

pub fn failure(error: KafkaError) -> StoreError {
    use RDKafkaErrorCode::*;
    match error.rdkafka_error_code() {
        Some(OperationTimedOut | MessageTimedOut | RequestTimedOut | TimedOutQueue) => StoreError::TimedOut(NAME),
        Some(BrokerTransportFailure | AllBrokersDown | Resolve) => StoreError::Connection(NAME, error.to_string()),
        _ => StoreError::Refused(NAME, error.to_string()),
    }
}

/// Runs a call of librdkafka's that waits for a broker.
pub async fn blocking<T: Send + 'static>(call: impl FnOnce() -> StoreResult<T> + Send + 'static) -> StoreResult<T> {
    tokio::task::spawn_blocking(call).await.unwrap_or(Err(StoreError::Down(NAME)))
}
