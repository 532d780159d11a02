//! The Ledger's conformance suite, on the MySQL that `./x test` names in `SEAWALL_TEST_MYSQL`.

use std::panic::{AssertUnwindSafe, resume_unwind};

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

async fn with_ledger(case: impl AsyncFnOnce(&dyn Tested)) {
    let server = std::env::var("SEAWALL_TEST_MYSQL").expect("SEAWALL_TEST_MYSQL is not set: use ./x test rust");
    let (mut admin, name) = (Conn::from_url(&server).await.unwrap(), format!("ledger_{}", unique_token()));
    admin.query_drop(format!("CREATE DATABASE {name}")).await.unwrap();
    let run = async {
        let config = MysqlConfig { url: format!("{server}/{name}").into(), ca_file: None };
        let mysql = Mysql::new(&config, Lanes::default()).unwrap();
        let mut migration = Migration::begin(&mysql).await.unwrap();
        migration.create_tables().await.unwrap();
        migration.finish().await.unwrap();
        mysql.clone().open().await;
        case(&*mysql).await;
    };
    let result = AssertUnwindSafe(run).catch_unwind().await;
    admin.query_drop(format!("DROP DATABASE {name}")).await.unwrap();
    result.unwrap_or_else(|panic| resume_unwind(panic));
}
