//! Finding out whether the server can be used. A ping would not do: a proxy answers that itself, with no server behind
//! it, and so does a primary that a failover has made read-only.

use std::sync::Arc;

use mysql_async::Conn;

use super::{Dialect, IDLE_LIFE, NAME, Pool, Shards, Usage, run_all, sql};
use crate::support::{StoreError, StoreResult};

impl Pool {
    /// Returns after the first probe, and goes on probing until the pool is dropped.
    pub async fn start_probing(self: &Arc<Self>) {
        let (pool, mut connection) = (Arc::downgrade(self), None);
        self.probe(&mut connection).await;
        tokio::spawn(async move {
            while let Some(pool) = pool.upgrade() {
                pool.breaker.probe_due().await;
                pool.probe(&mut connection).await;
            }
        });
    }

    /// No connection outlasts a failed probe, since by the next one the same name may lead to a new primary.
    async fn probe(&self, kept: &mut Option<Conn>) {
        let was_up = self.breaker.is_up();
        let ask = async {
            let mut connection = match kept.take() {
                Some(connection) => connection,
                None => self.breaker.within(self.timeout, self.dial()).await?,
            };
            self.breaker.within(self.timeout, self.examine(&mut connection)).await?;
            *kept = Some(connection);
            Ok(())
        };
        let result = ask.await;
        self.idle.lock().retain(|(.., since)| was_up && result.is_ok() && since.elapsed() < IDLE_LIFE);
        self.breaker.record_probe(&result);
    }

    async fn examine(&self, connection: &mut Conn) -> StoreResult<()> {
        if self.usage == Usage::Source {
            return run_all(connection, &sql!("SELECT @@read_only")).await.map(drop);
        }
        // On Vitess, this reaches every shard.
        for mut row in run_all(connection, &sql!("SELECT @@read_only, @@innodb_read_only FROM settings")).await? {
            if row.is_on()? || row.is_on()? {
                return Err(StoreError::ReadOnly(NAME));
            }
        }
        self.shards.store(Arc::new(self.read_shards(connection).await?));
        Ok(())
    }

    pub async fn read_shards(&self, connection: &mut Conn) -> StoreResult<Shards> {
        if self.dialect() != Dialect::Vitess {
            return Ok(Shards::default());
        }
        let rows = run_all(connection, &sql!("SHOW VITESS_SHARDS")).await?;
        let lines = rows.into_iter().map(|mut row| row.take()).collect::<StoreResult<Vec<_>>>()?;
        // A name may end in `@primary`.
        let keyspace = self.dialer.options.db_name().and_then(|name| name.split('@').next());
        Ok(Shards::of_keyspace(keyspace.unwrap_or_default(), &lines))
    }
}
