//! Another region, through its origins' public port.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::StatusCode;
use seawall_shared::problem::Problem;

use super::{client, failure};
use crate::config::{FollowConfig, Secret};
use crate::model::format;
use crate::remote::{Answer, Question, REGION_PATH, Region};
use crate::support::{StoreError, StoreResult};

const NAME: &str = "the region";
/// A region that has nothing to tell says so after a second, so this much silence is a broken link.
const SILENCE: Duration = Duration::from_secs(8);
const TIMEOUT: Duration = Duration::from_secs(60);
/// The largest page, of the longest ids and users, has about half of this.
const ANSWER_BYTES: usize = 16 << 20;

pub struct WebRegion {
    client: reqwest::Client,
    url: String,
    token: Secret,
}

impl WebRegion {
    pub fn new(FollowConfig { url, token }: &FollowConfig) -> anyhow::Result<Self> {
        let url = format!("{}{REGION_PATH}", url.base());
        Ok(Self { client: client(SILENCE, TIMEOUT)?, url, token: token.clone() })
    }
}

#[async_trait]
impl Region for WebRegion {
    async fn ask(&self, question: &Question) -> StoreResult<Answer> {
        let request = self.client.post(&self.url).bearer_auth(self.token.expose()).body(format::encode(question));
        let (mut reply, mut body) = (request.send().await.map_err(|error| failure(NAME, error))?, Vec::new());
        while let Some(chunk) = reply.chunk().await.map_err(|error| failure(NAME, error))? {
            body.extend(chunk);
            if body.len() > ANSWER_BYTES {
                return Err(StoreError::Refused(NAME, format!("more than {ANSWER_BYTES} bytes")));
            }
        }
        match (reply.status(), serde_json::from_slice(&body)) {
            (StatusCode::OK, _) => format::decode(&body)
                .map_err(|_| StoreError::Unreadable(NAME, "its answer is not that of a Seawall origin".into())),
            (StatusCode::GONE, Ok(Problem { detail, .. })) => Err(StoreError::Gone(detail.into())),
            (status, Ok(Problem { detail, .. })) => Err(StoreError::Refused(NAME, format!("{status}, {detail}"))),
            (status, Err(_)) => Err(StoreError::Refused(NAME, status.to_string())),
        }
    }
}
