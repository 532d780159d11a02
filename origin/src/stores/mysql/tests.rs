//! The Ledger's conformance suite, on the server that `./x test` names in `SEAWALL_TEST_MYSQL`.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use seawall_shared::lanes::Lanes;

use super::Mysql;
use super::client::sql;
use super::schema::Migration;
use crate::config::MysqlConfig;
use crate::ledger::conformance::{Tested, suite};
use crate::ledger::{Database, Purpose};
use crate::support::unique_token;

suite!(with_ledger);

#[async_trait]
impl Tested for Mysql {
    async fn tamper(&self, statements: &'static str) {
        self.pool.execute(Purpose::Scan, &sql!(statements)).await.unwrap();
    }
}

/// Each case gets a database of its own, unless the URL names one, as for Vitess. Then they take turns in that.
async fn with_ledger(case: impl AsyncFnOnce(&dyn Tested)) {
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let server = std::env::var("SEAWALL_TEST_MYSQL").expect("SEAWALL_TEST_MYSQL is not set: use ./x test rust");
    let (mut admin, name) = (Conn::from_url(&server).await.unwrap(), format!("ledger_{}", unique_token()));
    if admin.opts().db_name().is_some() {
        let _turn = TURN.lock().await;
        for table in admin.query::<String, _>("SHOW TABLES").await.unwrap() {
            admin.query_drop(format!("DROP TABLE {table}")).await.unwrap();
        }
        return case(&*migrated(server).await).await;
    }
    admin.query_drop(format!("CREATE DATABASE {name}")).await.unwrap();
    let run = async { case(&*migrated(format!("{server}/{name}")).await).await };
    let result = AssertUnwindSafe(run).catch_unwind().await;
    admin.query_drop(format!("DROP DATABASE {name}")).await.unwrap();
    result.unwrap_or_else(|panic| resume_unwind(panic));
}

async fn migrated(url: String) -> Arc<Mysql> {
    let config = MysqlConfig { url: url.into(), ca_file: None, timeout: Some(Duration::from_secs(10)) };
    let mysql = Mysql::new(&config, Lanes::default()).unwrap();
    let mut migration = Migration::begin(&mysql).await.unwrap();
    migration.create_tables().await.unwrap();
    migration.finish().await.unwrap();
    mysql.clone().open().await;
    mysql
}
