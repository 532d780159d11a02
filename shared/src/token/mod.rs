//! User tokens (JWT). The rules live here so that the edge and the origin accept exactly the same tokens; only the
//! check of a signature against a public key is left to the caller, which has the faster cryptography.

mod claims;
mod issuer;
mod keys;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::Sha256;

use self::claims::Claims;
pub use self::issuer::Issuer;
pub use self::keys::{Algorithm, KeySet, PublicKey};
use crate::ids::User;
use crate::limits;
use crate::problem::Problem;

const VISITOR_LIFE_SECONDS: u64 = 365 * 24 * 60 * 60;
/// `{"alg":"HS256","typ":"JWT"}`, which most libraries write, so that it need not be parsed.
const USUAL_HEADER: &str = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9";

/// An HS256 secret.
#[derive(Clone)]
pub struct Secret(Hmac<Sha256>);

impl Secret {
    pub fn new(secret: &str) -> Result<Self, String> {
        match Hmac::new_from_slice(secret.as_bytes()) {
            Ok(key) if secret.len() >= limits::SECRET_MIN_BYTES => Ok(Self(key)),
            _ => Err(format!("a secret must have at least {} characters", limits::SECRET_MIN_BYTES)),
        }
    }

    pub fn sign(&self, claims: &Value) -> String {
        let text = format!("{USUAL_HEADER}.{}", URL_SAFE_NO_PAD.encode(claims.to_string()));
        let signature = self.0.clone().chain_update(&text).finalize().into_bytes();
        format!("{text}.{}", URL_SAFE_NO_PAD.encode(signature))
    }

    fn signed(&self, text: &str, signature: &[u8]) -> bool {
        self.0.clone().chain_update(text).verify_slice(signature).is_ok()
    }
}

/// Which tokens a deployment accepts.
#[derive(Clone)]
pub struct Rules {
    pub user_secrets: Vec<Secret>,
    /// The first signs new visitors.
    pub visitor_secrets: Vec<Secret>,
    pub user_claim: String,
    /// When set, demanded of every user's HS256 token. Visitors' tokens are our own, and have neither.
    pub issuer: Option<String>,
    pub audience: Option<String>,
    /// Those who sign with published keys.
    pub issuers: Vec<Issuer>,
}

/// How far [`Rules::check`] got.
pub enum Checked<'a> {
    Done(User),
    /// The claims are good, and the user is theirs if a published key made the signature.
    NeedsKey(Unverified<'a>),
}

pub struct Unverified<'a> {
    pub user: User,
    /// A place in [`Rules::issuers`]. Only that issuer's keys count.
    pub issuer: usize,
    pub algorithm: Algorithm,
    pub key_id: Option<String>,
    pub signed_text: &'a str,
    pub signature: Vec<u8>,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    crit: Option<Value>,
}

/// The token in an `Authorization` header.
pub fn bearer(authorization: Option<&str>) -> Result<&str, Problem> {
    match authorization.and_then(|header| header.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(Problem::unauthorized("this route needs the header \"Authorization: Bearer <token>\"")),
    }
}

pub fn bad_signature() -> Problem {
    Problem::unauthorized("the token's signature matches no configured key")
}

impl Rules {
    pub fn check<'a>(&self, token: &'a str, now_seconds: u64) -> Result<Checked<'a>, Problem> {
        if token.len() > limits::TOKEN_BYTES {
            return Err(Problem::unauthorized(format!("the token is longer than {} bytes", limits::TOKEN_BYTES)));
        }
        let (signed_text, signature) = token.rsplit_once('.').ok_or_else(malformed)?;
        let (header, claims) = signed_text.split_once('.').ok_or_else(malformed)?;
        let signature = URL_SAFE_NO_PAD.decode(signature).map_err(|_| malformed())?;
        match self.public_key_named_by(header)? {
            Some((algorithm, key_id)) => {
                let claims = Claims::current(claims, now_seconds)?;
                let (issuer, user) = issuer::accepting(&self.issuers, &claims, &self.user_claim)?;
                Ok(Checked::NeedsKey(Unverified { user, issuer, algorithm, key_id, signed_text, signature }))
            }
            None => {
                let signed_by = |secrets: &[Secret]| secrets.iter().any(|key| key.signed(signed_text, &signature));
                let visitor = !signed_by(&self.user_secrets);
                if visitor && !signed_by(&self.visitor_secrets) {
                    return Err(bad_signature());
                }
                self.user_of(&Claims::current(claims, now_seconds)?, visitor).map(Checked::Done)
            }
        }
    }

    /// The visitor whose token this header carries. Whoever sends anything else becomes a new visitor.
    pub fn returning_visitor(&self, authorization: Option<&str>, now_seconds: u64) -> Option<User> {
        match self.check(bearer(authorization).ok()?, now_seconds) {
            Ok(Checked::Done(user)) if user.is_visitor() => Some(user),
            _ => None,
        }
    }

    /// A token, good for a year, for a returning visitor or else for a new one named after `random`.
    pub fn mint_visitor(&self, returning: Option<User>, random: [u8; 16], now_seconds: u64) -> Result<String, Problem> {
        let secret = self.visitor_secrets.first().ok_or_else(|| Problem::forbidden("visitors are not enabled"))?;
        let name = returning.map_or_else(|| URL_SAFE_NO_PAD.encode(random), |user| user.name().to_owned());
        Ok(secret.sign(&json!({ "sub": name, "exp": now_seconds + VISITOR_LIFE_SECONDS })))
    }

    /// `None` for HS256.
    fn public_key_named_by(&self, header: &str) -> Result<Option<(Algorithm, Option<String>)>, Problem> {
        if header == USUAL_HEADER {
            return Ok(None);
        }
        let Header { alg, kid, crit } = decode(header)?;
        let algorithm = match alg.as_str() {
            _ if crit.is_some() => {
                return Err(Problem::unauthorized("the token's \"crit\" extensions are not supported"));
            }
            "HS256" => return Ok(None),
            "RS256" => Algorithm::Rs256,
            "ES256" => Algorithm::Es256,
            "EdDSA" | "Ed25519" => Algorithm::EdDsa,
            _ => return Err(Problem::unauthorized("the token's algorithm must be HS256, RS256, ES256 or EdDSA")),
        };
        if self.issuers.is_empty() {
            return Err(Problem::unauthorized("the token needs a JWKS URL, and none is configured"));
        }
        Ok(Some((algorithm, kid)))
    }

    /// For a token that one of our own secrets has signed.
    fn user_of(&self, claims: &Claims, is_visitor: bool) -> Result<User, Problem> {
        if is_visitor {
            return claims.user("sub", "", true);
        }
        claims.require("iss", self.issuer.as_slice())?;
        claims.require("aud", self.audience.as_slice())?;
        claims.user(&self.user_claim, "", false)
    }
}

fn decode<T: serde::de::DeserializeOwned>(part: &str) -> Result<T, Problem> {
    let bytes = URL_SAFE_NO_PAD.decode(part).map_err(|_| malformed())?;
    serde_json::from_slice(&bytes).map_err(|_| malformed())
}

fn malformed() -> Problem {
    Problem::unauthorized("the token is not a well-formed JWT")
}

#[cfg(test)]
mod tests;
