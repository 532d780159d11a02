//! Bans and erasures. They name a user only by a keyed hash, so that an erased name is nowhere.

use std::time::Duration;

use ring::hmac;
use ring::rand::{SystemRandom, generate};
use seawall_shared::ids::User;
use seawall_shared::problem::Problem;

use super::Facts;
use crate::ledger::{Fact, FactKind};
use crate::model::{Change, Ruling};
use crate::support::hash::{HashMap, HashSet};
use crate::support::{StoreError, StoreResult};

/// Every origin holds them all, in 17 MB.
const MOST_BANS: usize = 900_000;
pub(super) const BANNED: &str = "1";
pub(super) const LIFTED: &str = "0";

#[derive(Default)]
pub(super) struct Users {
    key: Option<hmac::Key>,
    banned: HashSet<u128>,
    /// No erasure has a higher version.
    erased_up_to: u64,
}

impl Users {
    /// Returns whether the fact is of a kind that this holds.
    pub fn learn(&mut self, Fact { kind, name, value, version }: &Fact) -> bool {
        match (kind, u128::from_str_radix(name, 16).unwrap_or(0)) {
            (FactKind::Key, _) => self.key = Some(hmac::Key::new(hmac::HMAC_SHA256, value.as_bytes())),
            (FactKind::Ban, hash) if value == BANNED => _ = self.banned.insert(hash),
            (FactKind::Ban, hash) => _ = self.banned.remove(&hash),
            (FactKind::Erasure, _) => self.erased_up_to = self.erased_up_to.max(*version),
            _ => return false,
        }
        true
    }

    fn hash(&self, user: &User) -> Option<u128> {
        let tag = hmac::sign(self.key.as_ref()?, user.key().as_bytes());
        tag.as_ref().first_chunk().copied().map(u128::from_be_bytes)
    }

    fn name(&self, user: &User) -> Option<String> {
        self.hash(user).map(|hash| format!("{hash:032x}"))
    }
}

impl Facts {
    pub fn has_bans(&self) -> bool {
        !self.users.read().banned.is_empty()
    }

    pub fn is_banned(&self, user: &User) -> bool {
        let users = self.users.read();
        !users.banned.is_empty() && users.hash(user).is_some_and(|hash| users.banned.contains(&hash))
    }

    pub fn check_not_banned(&self, user: &User) -> Result<(), Problem> {
        let who = if user.is_visitor() { "visitor" } else { "user" };
        if self.is_banned(user) { Err(Problem::forbidden(format!("this {who} is banned"))) } else { Ok(()) }
    }

    pub async fn set_ban(&self, user: &User, is_banned: bool) -> Result<(), Problem> {
        self.refresh().await?;
        if is_banned && !self.is_banned(user) && self.users.read().banned.len() >= MOST_BANS {
            return Err(Problem::new(409, format!("there are {MOST_BANS} bans, which is the limit")));
        }
        if is_banned || self.is_banned(user) {
            self.rule(&Ruling::Ban(user.clone(), is_banned), Duration::ZERO).await?;
        }
        Ok(())
    }

    /// The highest version that a user's ban covers: all, or those up to when it was lifted. Also its own version.
    pub async fn banned_up_to(&self, user: &User) -> StoreResult<(u64, u64)> {
        let ban = self.stored(FactKind::Ban, &self.name_of(user).await?).await?;
        Ok(ban.map_or((0, 0), |ban| (if ban.value == BANNED { u64::MAX } else { ban.version }, ban.version)))
    }

    /// Fences out the user's changes up to a little beyond the present, for the clocks that are ahead.
    pub async fn set_erased(&self, user: &User, lead: Duration) -> StoreResult<()> {
        self.rule(&Ruling::Erasure(user.clone()), lead).await
    }

    /// For those of these changes' users who may have been erased since: up to which version. Changes that are newer
    /// than every erasure, as nearly all are, need no look-up.
    pub async fn erasures<'a>(&self, changes: impl Iterator<Item = &'a Change>) -> StoreResult<HashMap<User, u64>> {
        let suspects: HashMap<_, _> = {
            let users = self.users.read();
            let old = changes.filter(|change| change.register.version() <= users.erased_up_to);
            old.filter_map(|change| Some((users.name(&change.user)?, &change.user))).collect()
        };
        if suspects.is_empty() {
            return Ok(HashMap::default());
        }
        let names = Vec::from_iter(suspects.keys().cloned());
        let found = self.ledger.named_facts(FactKind::Erasure, &names).await?.into_iter();
        Ok(found.filter_map(|fact| Some(((*suspects.get(&fact.name)?).clone(), fact.version))).collect())
    }

    pub async fn erased_up_to(&self, user: &User) -> StoreResult<u64> {
        let erasure = self.stored(FactKind::Erasure, &self.name_of(user).await?).await?;
        Ok(erasure.map_or(0, |erasure| erasure.version))
    }

    /// The first call makes the deployment's key.
    pub(super) async fn name_of(&self, user: &User) -> StoreResult<String> {
        let no_key = || StoreError::Refused("the system", "there are no random numbers for a key".into());
        self.refresh().await?;
        if self.users.read().key.is_none() {
            let random = generate::<[u8; 16]>(&SystemRandom::new()).map_err(|_| no_key())?;
            let value = format!("{:032x}", u128::from_be_bytes(random.expose()));
            self.ledger.claim_fact(&Fact { kind: FactKind::Key, name: "users".into(), value, version: 1 }).await?;
            self.refresh().await?;
        }
        self.users.read().name(user).ok_or_else(no_key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_pinned() {
        let mut users = Users::default();
        users.learn(&Fact { kind: FactKind::Key, name: "users".into(), value: "key".into(), version: 1 });
        let name = |visitor| users.name(&User::parse("ann", visitor).unwrap()).unwrap();
        assert_eq!([name(false), name(true)], ["9d77c3180ff81edfbc099a7e91843e41", "525f6e6d1cd983e09886188cf7c6484d"]);
    }
}
