//! RS256, ES256 and EdDSA signatures, checked against the keys that an issuer publishes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use arc_swap::ArcSwapOption;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ED25519, RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents, UnparsedPublicKey,
};
use seawall_shared::ids::User;
use seawall_shared::jwks::{DOCUMENT_BYTES, Schedule, TIMEOUT_MS};
use seawall_shared::problem::Problem;
use seawall_shared::token::{Algorithm, Issuer, KeySet, PublicKey, Unverified, bad_signature};
use tokio::sync::Mutex;

#[derive(Clone)]
pub struct Jwks(Arc<Inner>);

struct Inner {
    issuer: String,
    url: String,
    client: reqwest::Client,
    /// The last keys that were fetched stay in use while the issuer is away.
    keys: ArcSwapOption<KeySet>,
    /// Locked for as long as a fetch takes.
    schedule: Mutex<Schedule>,
    /// The zero of the schedule's clock.
    born: Instant,
}

impl Jwks {
    pub fn new(issuer: &Issuer) -> anyhow::Result<Self> {
        crate::support::prepare_tls();
        let client = reqwest::Client::builder().timeout(Duration::from_millis(TIMEOUT_MS)).build();
        let (client, keys, schedule) = (client.context("auth")?, ArcSwapOption::empty(), Mutex::default());
        let (url, issuer) = (issuer.jwks_url.clone(), issuer.issuer.clone());
        Ok(Self(Arc::new(Inner { issuer, url, client, keys, schedule, born: Instant::now() })))
    }

    pub fn url(&self) -> &str {
        &self.0.url
    }

    pub async fn verify(&self, token: Unverified<'_>) -> Result<User, Problem> {
        let knows_key = self.0.keys.load().as_ref().is_some_and(|set| set.keys.iter().any(|key| key.fits(&token)));
        if !knows_key {
            // As a task, so that a client who hangs up does not use up everyone's turn to ask.
            _ = tokio::spawn(self.clone().refresh(knows_key)).await;
        } else if self.0.schedule.try_lock().is_ok_and(|schedule| schedule.is_due(knows_key, self.now_ms())) {
            tokio::spawn(self.clone().refresh(knows_key));
        }
        let set = self.0.keys.load_full().ok_or(Problem::unavailable("the issuer's keys could not be fetched"))?;
        let is_signed = set.keys.iter().any(|key| key.fits(&token) && signed(key, &token).is_some());
        if is_signed { Ok(token.user) } else { Err(bad_signature()) }
    }

    fn now_ms(&self) -> u64 {
        self.0.born.elapsed().as_millis() as u64
    }

    async fn refresh(self, knows_key: bool) {
        let mut schedule = self.0.schedule.lock().await;
        let now_ms = self.now_ms();
        if schedule.is_due(knows_key, now_ms) {
            schedule.started(now_ms);
            match self.fetch().await {
                Ok(keys) => {
                    self.0.keys.store(Some(Arc::new(keys)));
                    schedule.succeeded(now_ms);
                }
                Err(error) => tracing::warn!(
                    issuer = self.0.issuer,
                    error = format!("{error:#}"),
                    "failed at fetching a jwks_url"
                ),
            }
        }
    }

    async fn fetch(&self) -> anyhow::Result<KeySet> {
        let reply = self.0.client.get(&self.0.url).send().await.and_then(reqwest::Response::error_for_status);
        let (mut reply, mut body) = (reply.map_err(reqwest::Error::without_url)?, Vec::new());
        while let Some(chunk) = reply.chunk().await? {
            body.extend(chunk);
            ensure!(body.len() <= DOCUMENT_BYTES, "the document is larger than {DOCUMENT_BYTES} bytes");
        }
        Ok(serde_json::from_slice(&body)?)
    }
}

fn signed(key: &PublicKey, token: &Unverified<'_>) -> Option<()> {
    let (number, text) = (|text: &str| URL_SAFE_NO_PAD.decode(text).ok(), token.signed_text.as_bytes());
    match token.algorithm {
        Algorithm::Rs256 => RsaPublicKeyComponents { n: number(&key.n)?, e: number(&key.e)? }.verify(
            &RSA_PKCS1_2048_8192_SHA256,
            text,
            &token.signature,
        ),
        Algorithm::Es256 => {
            let uncompressed_point = [vec![4], number(&key.x)?, number(&key.y)?].concat();
            UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, uncompressed_point).verify(text, &token.signature)
        }
        Algorithm::EdDsa => UnparsedPublicKey::new(&ED25519, number(&key.x)?).verify(text, &token.signature),
    }
    .ok()
}
