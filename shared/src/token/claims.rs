//! What a token says.

use serde_json::{Map, Value};

use crate::ids::User;
use crate::problem::Problem;

/// How far the issuer's clock may differ from ours.
const LEEWAY_SECONDS: f64 = 30.0;

pub struct Claims(Map<String, Value>);

impl Claims {
    /// Refuses a token that has expired or is not valid yet.
    pub fn current(encoded: &str, now_seconds: u64) -> Result<Self, Problem> {
        let (claims, now): (Map<String, Value>, _) = (super::decode(encoded)?, now_seconds as f64);
        let time = |name: &str| claims.get(name).and_then(Value::as_f64);
        let refusal = match (time("nbf"), time("exp")) {
            (_, None) => "the token has no numeric \"exp\" claim",
            (_, Some(end)) if end + LEEWAY_SECONDS <= now => "the token has expired",
            (Some(start), _) if start - LEEWAY_SECONDS > now => "the token is not valid yet",
            _ => return Ok(Self(claims)),
        };
        Err(Problem::unauthorized(refusal))
    }

    /// Whether the claim is this text, or a list that holds it.
    pub fn says(&self, claim: &str, wanted: &str) -> bool {
        match self.0.get(claim) {
            Some(Value::Array(values)) => values.iter().any(|value| value == wanted),
            value => value.is_some_and(|value| value == wanted),
        }
    }

    /// The claim must say one of `allowed`. An empty list demands nothing.
    pub fn require(&self, claim: &str, allowed: &[String]) -> Result<(), Problem> {
        if allowed.is_empty() || allowed.iter().any(|wanted| self.says(claim, wanted)) {
            return Ok(());
        }
        Err(mismatch(claim))
    }

    pub fn user(&self, claim: &str, prefix: &str, is_visitor: bool) -> Result<User, Problem> {
        let named = |name: &str| match prefix {
            // The prefix alone is nobody's name.
            _ if name.is_empty() || prefix.is_empty() => User::parse(name, is_visitor),
            _ => User::parse(&format!("{prefix}{name}"), is_visitor),
        };
        let user = match self.0.get(claim) {
            Some(Value::String(name)) => named(name),
            Some(Value::Number(number)) if !number.is_f64() => named(&number.to_string()),
            _ => return Err(Problem::unauthorized(format!("the token has no \"{claim}\" claim that names a user"))),
        };
        user.map_err(|problem| Problem::unauthorized(format!("in the token, {problem}")))
    }
}

pub fn mismatch(claim: &str) -> Problem {
    Problem::unauthorized(match claim {
        "iss" => "the token's \"iss\" is not the configured issuer".to_owned(),
        "aud" => "the token's \"aud\" lacks the configured audience".to_owned(),
        _ => format!("the token's \"{claim}\" is not one that is configured for its issuer"),
    })
}
