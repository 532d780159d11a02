//! An endpoint that takes messages as the Standard Webhooks specification describes them.

use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::hmac;

use super::{client, failure};
use crate::config::{WebAddress, WebhookConfig};
use crate::remote::Endpoint;
use crate::support::{StoreError, StoreResult, clock};

const NAME: &str = "the endpoint";
const TIMEOUT: Duration = Duration::from_secs(15);

pub struct Webhook {
    client: reqwest::Client,
    url: WebAddress,
    keys: Vec<hmac::Key>,
}

impl Webhook {
    pub fn new(config: &WebhookConfig) -> anyhow::Result<Self> {
        let keys = config.keys()?.iter().map(|key| hmac::Key::new(hmac::HMAC_SHA256, key)).collect();
        Ok(Self { client: client(TIMEOUT, TIMEOUT)?, url: config.url.clone(), keys })
    }
}

#[async_trait]
impl Endpoint for Webhook {
    async fn deliver(&self, id: &str, json: Vec<u8>) -> StoreResult<()> {
        let timestamp = clock::now_seconds();
        let signed = [format!("{id}.{timestamp}.").as_bytes(), &json].concat();
        let signatures = self.keys.iter().map(|key| format!("v1,{}", STANDARD.encode(hmac::sign(key, &signed))));
        let request = self
            .client
            .post(self.url.expose())
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", Vec::from_iter(signatures).join(" "));
        match request.body(json).send().await.map_err(|error| failure(NAME, error))?.status() {
            status if status.is_success() => Ok(()),
            status => Err(StoreError::Refused(NAME, status.to_string())),
        }
    }
}
