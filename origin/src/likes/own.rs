//! Whether a user likes a subject. Nothing here is cached in memory, so a like shows at once.

use std::time::Duration;

use seawall_shared::ids::{Subject, User};
use seawall_shared::problem::Problem;
use seawall_shared::register::Register;

use super::{Loader, lanes, tables};
use crate::stores::mysql::Purpose;
use crate::stores::{Reported, Stores};

const DATABASE_WAIT: Duration = Duration::from_millis(1_200);

pub struct OwnLikes {
    pub stores: Stores,
    pub loader: Loader,
}

impl OwnLikes {
    pub async fn read(&self, pairs: &[(Subject, User)]) -> Vec<Result<bool, Problem>> {
        let Stores { redis, database, behind, .. } = &self.stores;
        let (mut answers, mut open) = (Vec::with_capacity(pairs.len()), Vec::new());
        for ((subject, user), member) in pairs.iter().zip(lanes::members(redis, pairs).await) {
            let lane = redis.keys.lane_of_user(user);
            if member.as_ref().is_ok_and(|member| !member.loaded) {
                self.loader.warm((subject.clone(), lane));
            }
            let member = member.unwrap_or_default();
            if !member.loaded || behind.lane(lane) {
                open.push((answers.len(), member));
            }
            answers.push(Ok(member.register.is_some_and(Register::liked)));
        }
        if open.is_empty() {
            return answers;
        }

        // Redis was read first: what it lacked then, MySQL had by then.
        let sought: Vec<_> = open.iter().map(|(index, _)| pairs[*index].clone()).collect();
        let stored = tables::registers(database, Purpose::Counts, &redis.keys, &sought);
        let stored = database.breaker.within(DATABASE_WAIT, stored).await.reported("reading own likes");
        for (position, (index, member)) in open.into_iter().enumerate() {
            match &stored {
                Ok(stored) => answers[index] = Ok(stored[position].max(member.register).is_some_and(Register::liked)),
                Err(_) if member.loaded || member.register.is_some() => {}
                Err(error) => answers[index] = Err(error.clone().into()),
            }
        }
        answers
    }
}
