//! The keys that an issuer publishes, and the check of a signature against them.

use std::cell::RefCell;
use std::rc::Rc;

use js_sys::{Array, Uint8Array};
use seawall_shared::ids::User;
use seawall_shared::jwks::{DOCUMENT_BYTES, Schedule, TIMEOUT_MS};
use seawall_shared::problem::Problem;
use seawall_shared::token::{self, Algorithm, Issuer, KeySet, PublicKey, Unverified};
use wasm_bindgen::JsValue;

use crate::platform::{Call, Context, Signal, js, now_ms, object};
use crate::semaphore::Semaphore;

const MOST_KEYS: usize = 32;

struct Key {
    public: PublicKey,
    algorithm: JsValue,
    imported: JsValue,
}

pub struct Jwks {
    issuer: String,
    url: String,
    waiting: Rc<Semaphore>,
    /// The last set that could be fetched. It outlives an outage of its server.
    keys: RefCell<Option<Rc<[Key]>>>,
    schedule: RefCell<Schedule>,
    attempt: RefCell<Rc<Signal<()>>>,
}

impl Jwks {
    pub fn new(issuer: &Issuer, waiting: Rc<Semaphore>) -> Rc<Self> {
        let (keys, schedule, attempt) = Default::default();
        Rc::new(Self { issuer: issuer.issuer.clone(), url: issuer.jwks_url.clone(), waiting, keys, schedule, attempt })
    }

    /// The end of the latest fetch, which starts now if one is due.
    fn refresh(self: &Rc<Self>, context: &Context, knows_key: bool, now_ms: u64) -> Rc<Signal<()>> {
        if self.schedule.borrow().is_due(knows_key, now_ms) {
            self.schedule.borrow_mut().started(now_ms);
            let (jwks, done) = (Rc::clone(self), Rc::<Signal<()>>::default());
            self.attempt.replace(Rc::clone(&done));
            context.spawn(|_| async move {
                match fetch_keys(&jwks.url).await {
                    Some(keys) => {
                        jwks.keys.replace(Some(keys));
                        jwks.schedule.borrow_mut().succeeded(now_ms);
                    }
                    None => worker::console_warn!("the JWKS URL of {} did not give a key set", jwks.issuer),
                }
                done.set(());
            });
        }
        Rc::clone(&self.attempt.borrow())
    }

    pub async fn verify(self: &Rc<Self>, context: &Context, token: Unverified<'_>) -> Result<User, Problem> {
        let now_ms = now_ms();
        if self.keys.borrow().as_deref().is_some_and(|keys| keys.iter().any(|key| key.public.fits(&token))) {
            self.refresh(context, true, now_ms);
        } else {
            let _permit = self.waiting.try_acquire(1, now_ms)?;
            self.refresh(context, false, now_ms).wait(now_ms + TIMEOUT_MS).await;
        }
        let keys = self.keys.borrow().clone();
        let keys = keys
            .ok_or_else(|| Problem::unavailable("the keys that JWKS_URL or JWT_ISSUERS names could not be fetched"))?;
        let [signature, text] = [&token.signature, token.signed_text.as_bytes()].map(Uint8Array::from);
        for key in keys.iter().filter(|key| key.public.fits(&token)) {
            if js::verify(&key.algorithm, &key.imported, &signature, &text).await.is_ok_and(|valid| valid.is_truthy()) {
                return Ok(token.user);
            }
        }
        Err(token::bad_signature())
    }
}

async fn fetch_keys(url: &str) -> Option<Rc<[Key]>> {
    let reply = Call::default().send(url, TIMEOUT_MS).await?;
    if reply.status != 200 || reply.body.byte_length() as usize > DOCUMENT_BYTES {
        return None;
    }
    let set: KeySet = reply.json()?;
    let mut keys = Vec::new();
    for public in set.keys.into_iter().filter(|key| key.algorithm().is_some()).take(MOST_KEYS) {
        keys.extend(import(public).await);
    }
    Some(keys.into())
}

/// `None` for a key that WebCrypto refuses, which must not cost the rest of the set.
async fn import(public: PublicKey) -> Option<Key> {
    let text = |members: &[(&str, &str)]| object(members.iter().map(|&(name, value)| (name, value.into())));
    let (algorithm, key) = match public.algorithm()? {
        Algorithm::Rs256 => (
            text(&[("name", "RSASSA-PKCS1-v1_5"), ("hash", "SHA-256")]),
            text(&[("kty", "RSA"), ("n", &public.n), ("e", &public.e)]),
        ),
        Algorithm::Es256 => (
            text(&[("name", "ECDSA"), ("namedCurve", "P-256"), ("hash", "SHA-256")]),
            text(&[("kty", "EC"), ("crv", "P-256"), ("x", &public.x), ("y", &public.y)]),
        ),
        Algorithm::EdDsa => {
            (text(&[("name", "Ed25519")]), text(&[("kty", "OKP"), ("crv", "Ed25519"), ("x", &public.x)]))
        }
    };
    let imported = js::import_key("jwk", &key, &algorithm, false, &Array::of1(&"verify".into())).await.ok()?;
    Some(Key { public, algorithm, imported })
}
