//! An identity provider whose tokens are accepted. The origin's config and the edge's settings spell it alike.

use serde::{Deserialize, Deserializer};

use super::claims::{Claims, mismatch};
use crate::ids::User;
use crate::problem::Problem;
use crate::url::is_web_url;

const MOST_ISSUERS: usize = 16;
const PREFIX_BYTES: usize = 32;

/// Of `audience`, `azp` and `client_id`, at least one is set, and a token must match each that is. A provider signs
/// for all its customers' applications, so `iss` and a signature alone would let their tokens in.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issuer {
    pub issuer: String,
    pub jwks_url: String,
    #[serde(default, deserialize_with = "one_or_many")]
    pub audience: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub azp: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub client_id: Vec<String>,
    pub user_claim: Option<String>,
    /// Goes before each user's name, so that two providers' user "42" are two people.
    pub user_prefix: Option<String>,
}

impl Issuer {
    /// The issuer that the three plain settings describe. Its users have no prefix.
    pub fn plain(jwks_url: String, issuer: String, audience: String) -> Self {
        Self { issuer, jwks_url, audience: vec![audience], user_prefix: Some(String::new()), ..Self::default() }
    }

    /// The cause names the entry by its issuer, which every token of theirs shows anyway.
    pub fn check_all(issuers: &[Self]) -> Result<(), String> {
        if issuers.len() > MOST_ISSUERS {
            return Err(format!("there may be at most {MOST_ISSUERS} issuers"));
        }
        issuers.iter().try_for_each(|entry| {
            let has_others = issuers.iter().any(|other| other.issuer != entry.issuer);
            entry.check(has_others).map_err(|cause| format!("the issuer \"{}\" {cause}", entry.issuer))
        })
    }

    fn check(&self, has_others: bool) -> Result<(), String> {
        let mut recipients = self.audience.iter().chain(&self.azp).chain(&self.client_id).peekable();
        let cause = match &self.user_prefix {
            _ if !is_web_url(&self.jwks_url) => "needs a jwks_url that starts with https:// or http://".into(),
            _ if recipients.peek().is_none() => {
                "needs an audience, an azp or a client_id, or else tokens for other applications would pass".into()
            }
            _ if self.issuer.is_empty() || recipients.any(String::is_empty) => "has an empty value".into(),
            None if has_others => {
                "needs a user_prefix, so that its users are not taken for another issuer's: \"\" shares the names"
                    .into()
            }
            Some(prefix) if prefix.len() > PREFIX_BYTES || prefix.contains(char::is_control) => {
                format!("needs a user_prefix of at most {PREFIX_BYTES} bytes, without control characters")
            }
            _ => return Ok(()),
        };
        Err(cause)
    }

    fn user_of(&self, claims: &Claims, usual_claim: &str) -> Result<User, Problem> {
        claims.require("aud", &self.audience)?;
        claims.require("azp", &self.azp)?;
        claims.require("client_id", &self.client_id)?;
        let claim = self.user_claim.as_deref().unwrap_or(usual_claim);
        claims.user(claim, self.user_prefix.as_deref().unwrap_or_default(), false)
    }
}

/// The first entry that accepts these claims, with the user whom they name. An issuer may have several entries.
pub fn accepting(issuers: &[Issuer], claims: &Claims, usual_claim: &str) -> Result<(usize, User), Problem> {
    let mut refusal = None;
    for (index, entry) in issuers.iter().enumerate().filter(|(_, entry)| claims.says("iss", &entry.issuer)) {
        match entry.user_of(claims, usual_claim) {
            Ok(user) => return Ok((index, user)),
            Err(problem) => _ = refusal.get_or_insert(problem),
        }
    }
    Err(refusal.unwrap_or_else(|| mismatch("iss")))
}

fn one_or_many<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Given {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Given::deserialize(from)? {
        Given::One(one) => vec![one],
        Given::Many(many) => many,
    })
}
