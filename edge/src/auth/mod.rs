//! Who is asking, and how often they may.

mod keys;
mod rate_limit;

use seawall_shared::ids::User;
use seawall_shared::problem::Problem;
use seawall_shared::token::{self, Checked};

pub use self::keys::KeyCache;
pub use self::rate_limit::{LIKE_LIMIT, VISITOR_LIMIT, Verdict};
use crate::http::Request;
use crate::isolate::Scope;
use crate::platform::now_ms;

/// The user or visitor whose token the request carries.
pub async fn user(scope: &Scope, request: &Request) -> Result<User, Problem> {
    let authorization = request.header("authorization");
    let token = token::bearer(authorization.as_deref())?;
    match scope.isolate.settings.tokens.check(token, now_ms() / 1_000)? {
        Checked::Done(user) => Ok(user),
        Checked::NeedsKey(unverified) => keys::verify(scope, unverified).await,
    }
}
