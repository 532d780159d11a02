//! User tokens (JWT). The rules live here so that the edge and the origin accept exactly the same tokens; only an
//! RS256 or ES256 signature is left to the caller, which has the faster cryptography.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::Sha256;

use crate::ids::User;
use crate::limits;
use crate::problem::Problem;

/// How far the issuer's clock may differ from ours.
const LEEWAY_SECONDS: f64 = 30.0;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Rs256,
    Es256,
}

/// Which tokens a deployment accepts.
#[derive(Clone)]
pub struct Rules {
    pub user_secrets: Vec<Secret>,
    /// The first signs new visitors.
    pub visitor_secrets: Vec<Secret>,
    pub user_claim: String,
    /// Whether a key set is configured. With one, `issuer` and `audience` must be set too.
    pub has_key_set: bool,
    /// When set, demanded of every user's token. Visitors' tokens are our own, and have neither.
    pub issuer: Option<String>,
    pub audience: Option<String>,
}

/// How far [`Rules::check`] got.
pub enum Checked<'a> {
    Done(User),
    /// The claims are good, and the user is theirs if a published key made the signature.
    NeedsKey(Unverified<'a>),
}

pub struct Unverified<'a> {
    pub user: User,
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
                let user = self.user_of(claims, false, now_seconds)?;
                Ok(Checked::NeedsKey(Unverified { user, algorithm, key_id, signed_text, signature }))
            }
            None => {
                let signed_by = |secrets: &[Secret]| secrets.iter().any(|key| key.signed(signed_text, &signature));
                let visitor = !signed_by(&self.user_secrets);
                if visitor && !signed_by(&self.visitor_secrets) {
                    return Err(bad_signature());
                }
                self.user_of(claims, visitor, now_seconds).map(Checked::Done)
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
        match alg.as_str() {
            _ if crit.is_some() => Err(Problem::unauthorized("the token's \"crit\" extensions are not supported")),
            "HS256" => Ok(None),
            "RS256" if self.has_key_set => Ok(Some((Algorithm::Rs256, kid))),
            "ES256" if self.has_key_set => Ok(Some((Algorithm::Es256, kid))),
            "RS256" | "ES256" => Err(Problem::unauthorized("the token needs a JWKS URL, and none is configured")),
            _ => Err(Problem::unauthorized("the token's algorithm must be HS256, RS256 or ES256")),
        }
    }

    fn user_of(&self, claims: &str, visitor: bool, now_seconds: u64) -> Result<User, Problem> {
        let claims: Map<String, Value> = decode(claims)?;
        let refuse = |detail: &'static str| Err(Problem::unauthorized(detail));
        let time = |name: &str| claims.get(name).and_then(Value::as_f64);
        let now = now_seconds as f64;
        match time("exp") {
            None => return refuse("the token has no numeric \"exp\" claim"),
            Some(end) if end + LEEWAY_SECONDS <= now => return refuse("the token has expired"),
            Some(_) => {}
        }
        if time("nbf").is_some_and(|start| start - LEEWAY_SECONDS > now) {
            return refuse("the token is not valid yet");
        }
        let lacks = |name: &str, wanted: &Option<String>| match (wanted, claims.get(name)) {
            (None, _) => false,
            (Some(wanted), Some(Value::Array(values))) => !values.iter().any(|value| value == wanted),
            (Some(wanted), value) => value.is_none_or(|value| value != wanted),
        };
        if !visitor && lacks("iss", &self.issuer) {
            return refuse("the token's \"iss\" is not the configured issuer");
        }
        if !visitor && lacks("aud", &self.audience) {
            return refuse("the token's \"aud\" lacks the configured audience");
        }
        let claim = if visitor { "sub" } else { &self.user_claim };
        let user = match claims.get(claim) {
            Some(Value::String(name)) => User::parse(name, visitor),
            Some(Value::Number(number)) if !number.is_f64() => User::parse(&number.to_string(), visitor),
            _ => return Err(Problem::unauthorized(format!("the token has no \"{claim}\" claim that names a user"))),
        };
        user.map_err(|problem| Problem::unauthorized(format!("in the token, {problem}")))
    }
}

fn decode<T: serde::de::DeserializeOwned>(part: &str) -> Result<T, Problem> {
    let bytes = URL_SAFE_NO_PAD.decode(part).map_err(|_| malformed())?;
    serde_json::from_slice(&bytes).map_err(|_| malformed())
}

fn malformed() -> Problem {
    Problem::unauthorized("the token is not a well-formed JWT")
}

/// A JWKS document (RFC 7517).
#[derive(Debug, Deserialize)]
pub struct KeySet {
    pub keys: Vec<PublicKey>,
}

/// The members of a JWK that matter here. The numbers are base64url.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PublicKey {
    #[serde(deserialize_with = "text_or_null")]
    pub kty: String,
    pub kid: Option<String>,
    pub alg: Option<String>,
    pub r#use: Option<String>,
    #[serde(deserialize_with = "text_or_null")]
    pub crv: String,
    #[serde(deserialize_with = "text_or_null")]
    pub n: String,
    #[serde(deserialize_with = "text_or_null")]
    pub e: String,
    #[serde(deserialize_with = "text_or_null")]
    pub x: String,
    #[serde(deserialize_with = "text_or_null")]
    pub y: String,
}

/// Some issuers write `null` for the members that a kind of key lacks.
fn text_or_null<'de, D: serde::Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

impl PublicKey {
    /// The one algorithm that this key is good for, whatever a token says.
    pub fn algorithm(&self) -> Option<Algorithm> {
        match (self.kty.as_str(), self.crv.as_str(), self.alg.as_deref(), self.r#use.as_deref()) {
            ("RSA", _, None | Some("RS256"), None | Some("sig")) => Some(Algorithm::Rs256),
            ("EC", "P-256", None | Some("ES256"), None | Some("sig")) => Some(Algorithm::Es256),
            _ => None,
        }
    }

    /// Whether this key may have signed the token.
    pub fn fits(&self, token: &Unverified<'_>) -> bool {
        self.algorithm() == Some(token.algorithm) && (token.key_id.is_none() || token.key_id == self.kid)
    }
}

#[cfg(test)]
mod tests;
