//! RS256 and ES256 signatures, checked against the keys that an issuer publishes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use arc_swap::ArcSwapOption;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{ECDSA_P256_SHA256_FIXED, RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents, UnparsedPublicKey};
use seawall_shared::ids::User;
use seawall_shared::problem::Problem;
use seawall_shared::token::{Algorithm, KeySet, PublicKey, Unverified, bad_signature};
use tokio::sync::Mutex;

const REFRESH_AFTER: Duration = Duration::from_secs(600);
/// Tokens with made-up key ids cannot make us ask more often than this.
const ASK_AT_MOST_EVERY: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(2);
const DOCUMENT_BYTES: usize = 256 * 1024;

#[derive(Clone)]
pub struct Jwks(Arc<Inner>);

struct Inner {
    url: String,
    client: reqwest::Client,
    /// The last keys that were fetched stay in use while the issuer is away.
    keys: ArcSwapOption<(KeySet, Instant)>,
    last_asked: Mutex<Option<Instant>>,
}

impl Jwks {
    pub fn new(url: String) -> anyhow::Result<Self> {
        crate::stores::prepare_tls();
        let client = reqwest::Client::builder().timeout(TIMEOUT).build().context("auth.jwks_url")?;
        Ok(Self(Arc::new(Inner { url, client, keys: ArcSwapOption::empty(), last_asked: Mutex::default() })))
    }

    pub async fn verify(&self, token: Unverified<'_>) -> Result<User, Problem> {
        match self.0.keys.load_full().as_deref() {
            Some((set, fetched_at)) if set.keys.iter().any(|key| key.fits(&token)) => {
                if fetched_at.elapsed() > REFRESH_AFTER
                    && self.0.last_asked.try_lock().is_ok_and(|asked| is_due(*asked))
                {
                    tokio::spawn(self.clone().refresh());
                }
            }
            // As a task, so that a client who hangs up does not use up everyone's turn to ask.
            _ => _ = tokio::spawn(self.clone().refresh()).await,
        }
        let keys = self.0.keys.load_full().ok_or(Problem::unavailable("the issuer's keys could not be fetched"))?;
        let is_signed = keys.0.keys.iter().any(|key| key.fits(&token) && signed(key, &token).is_some());
        if is_signed { Ok(token.user) } else { Err(bad_signature()) }
    }

    async fn refresh(self) {
        let mut last_asked = self.0.last_asked.lock().await;
        if is_due(*last_asked) {
            match self.fetch().await {
                Ok(keys) => self.0.keys.store(Some(Arc::new((keys, Instant::now())))),
                Err(error) => tracing::warn!(error = format!("{error:#}"), "failed at fetching auth.jwks_url"),
            }
            *last_asked = Some(Instant::now());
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

fn is_due(last_asked: Option<Instant>) -> bool {
    last_asked.is_none_or(|asked| asked.elapsed() >= ASK_AT_MOST_EVERY)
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
    }
    .ok()
}
