//! The public keys that an issuer publishes.

use serde::Deserialize;

use super::Unverified;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Rs256,
    Es256,
    /// With the curve Ed25519.
    EdDsa,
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
            ("OKP", "Ed25519", None | Some("EdDSA" | "Ed25519"), None | Some("sig")) => Some(Algorithm::EdDsa),
            _ => None,
        }
    }

    /// Whether this key may have signed the token.
    pub fn fits(&self, token: &Unverified<'_>) -> bool {
        self.algorithm() == Some(token.algorithm) && (token.key_id.is_none() || token.key_id == self.kid)
    }
}
