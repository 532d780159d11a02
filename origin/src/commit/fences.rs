//! Changes that were accepted by an origin that did not know yet of a ban, or long before an erasure.

use std::borrow::Cow;

use seawall_shared::register::Register;

use crate::facts::Facts;
use crate::model::{Change, SliceChanges};
use crate::support::StoreResult;

pub struct Fenced<'a> {
    pub groups: Cow<'a, [SliceChanges]>,
    /// Banned users' likes. They go on as unlikes of the same version, which win over them everywhere.
    pub turned: Vec<SliceChanges>,
    /// Erased users' changes, which leave not even a tombstone.
    pub dropped: Vec<SliceChanges>,
}

impl<'a> Fenced<'a> {
    pub fn none(groups: &'a [SliceChanges]) -> Self {
        Self { groups: groups.into(), turned: Vec::new(), dropped: Vec::new() }
    }

    /// Every change keeps its place.
    pub fn by_bans(mut self, facts: &Facts) -> Self {
        let is_banned = |change: &Change| change.register.liked() && facts.is_banned(&change.user);
        if facts.has_bans() && self.groups.iter().flat_map(|group| &group.changes).any(is_banned) {
            for group in self.groups.to_mut() {
                let turned = group.changes.iter_mut().filter(|change| is_banned(change)).map(|change| {
                    change.register = Register::new(false, change.register.version());
                    change.clone()
                });
                let turned = Vec::from_iter(turned);
                self.turned.extend((!turned.is_empty()).then(|| group.with(turned)));
            }
        }
        self
    }

    pub async fn by_erasures(mut self, facts: &Facts) -> StoreResult<Self> {
        let erased = facts.erasures(self.groups.iter().flat_map(|group| &group.changes)).await?;
        if !erased.is_empty() {
            let is_erased = |change: &mut Change| erased.get(&change.user) >= Some(&change.register.version());
            self.groups.to_mut().retain_mut(|group| {
                let dropped = Vec::from_iter(group.changes.extract_if(.., is_erased));
                self.dropped.extend((!dropped.is_empty()).then(|| group.with(dropped)));
                !group.changes.is_empty()
            });
        }
        Ok(self)
    }
}
