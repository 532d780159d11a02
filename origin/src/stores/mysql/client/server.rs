//! Which server a connection has reached.

use mysql_async::Conn;

use super::{Dialect, NAME, run_all, sql};
use crate::support::{StoreError, StoreResult};

pub struct Server {
    pub dialect: Dialect,
    /// As in `8.0.19` or `10.11.6-MariaDB`.
    version: String,
}

impl Server {
    /// Asks what it is, and sets the session up for that.
    pub async fn greet(connection: &mut Conn) -> StoreResult<Self> {
        let row = run_all(connection, &sql!("SELECT @@version, @@version_comment")).await?.pop();
        let mut row = row.ok_or_else(|| StoreError::Unreadable(NAME, "it names no version".into()))?;
        let server = Self::new(row.take()?, &row.take::<String>()?);
        run_all(connection, &server.dialect.session()).await?;
        Ok(server)
    }

    fn new(version: String, comment: &str) -> Self {
        let dialect = match () {
            // Its version can be set to any, and its comment cannot.
            () if version.contains("Vitess") || comment.contains("Git revision") => Dialect::Vitess,
            () if version.contains("MariaDB") => Dialect::Mariadb,
            () => Dialect::Mysql,
        };
        Self { dialect, version }
    }

    /// Whether it can run the Ledger's statements. An item source runs only the site's own.
    pub fn check_version(&self) -> StoreResult<()> {
        let (product, oldest, needed) = match self.dialect {
            Dialect::Mysql => ("MySQL", [8, 0, 19], "MySQL 8.0.19"),
            Dialect::Mariadb => ("MariaDB", [10, 11, 0], "MariaDB 10.11"),
            Dialect::Vitess => return Ok(()),
        };
        let number = self.version.split('-').next().unwrap_or_default();
        match number.split('.').map(|part| part.parse().unwrap_or(0u32)).lt(oldest) {
            true => Err(StoreError::TooOld(format!("{product} {number}"), needed)),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_are_told_apart_and_old_ones_are_named() {
        for (version, comment, dialect, refusal) in [
            ("8.0.19", "Source distribution", Dialect::Mysql, None),
            ("9.6.0-log", "", Dialect::Mysql, None),
            ("8.0.18-google", "", Dialect::Mysql, Some("the server is MySQL 8.0.18, and Seawall needs MySQL 8.0.19")),
            ("5.7.44", "", Dialect::Mysql, Some("MySQL 5.7.44")),
            ("10.11.6-MariaDB-0+deb12u1", "Debian 12", Dialect::Mariadb, None),
            ("10.6.18-MariaDB", "", Dialect::Mariadb, Some("MariaDB 10.6.18, and Seawall needs MariaDB 10.11")),
            ("8.4.6-Vitess", "", Dialect::Vitess, None),
            ("8.0.40", "Version: 24.0.4 (Git revision 1a2b branch 'main')", Dialect::Vitess, None),
        ] {
            let server = Server::new(version.into(), comment);
            assert_eq!(server.dialect, dialect);
            match (server.check_version(), refusal) {
                (Err(error), Some(refusal)) => assert!(error.to_string().contains(refusal), "{error}"),
                (result, refusal) => assert!(result.is_ok() && refusal.is_none(), "{version}"),
            }
        }
    }
}
