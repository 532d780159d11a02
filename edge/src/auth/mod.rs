//! Who is asking.

mod jwks;

use std::rc::Rc;

use seawall_shared::ids::User;
use seawall_shared::problem::Problem;
use seawall_shared::token::{self, Checked, Rules};

use self::jwks::Jwks;
use crate::http::Request;
use crate::platform::{Context, now_ms};
use crate::semaphore::Semaphore;

pub struct Authenticator {
    pub rules: Rules,
    /// One for each of the rules' issuers.
    key_sets: Vec<Rc<Jwks>>,
}

impl Authenticator {
    /// A request takes a place in `waiting` while it waits for an issuer's keys.
    pub fn new(rules: Rules, waiting: &Rc<Semaphore>) -> Self {
        let key_sets = rules.issuers.iter().map(|issuer| Jwks::new(issuer, Rc::clone(waiting))).collect();
        Self { rules, key_sets }
    }

    /// The user or visitor whose token the request carries.
    pub async fn user(&self, context: &Context, request: &Request) -> Result<User, Problem> {
        let authorization = request.header("authorization");
        match self.rules.check(token::bearer(authorization.as_deref())?, now_ms() / 1_000)? {
            Checked::Done(user) => Ok(user),
            Checked::NeedsKey(token) => {
                self.key_sets.get(token.issuer).ok_or_else(token::bad_signature)?.verify(context, token).await
            }
        }
    }
}
