//! Every statement that MySQL, MariaDB and Vitess spell differently.

use super::sql::Part;
use super::{Sql, sql};
use crate::ledger::Purpose;
use crate::support::clock;

const KEYS_PER_STATEMENT: usize = 1_024;
/// By default a Vitess tablet fails a statement that finds more.
const VITESS_MOST_ROWS: usize = 10_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dialect {
    #[default]
    Mysql,
    Mariadb,
    Vitess,
}

/// How to find rows by the first columns of their primary key.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub table: &'static str,
    pub key: &'static str,
    /// The most rows that one key can find.
    pub rows_each: usize,
    /// What else the `FROM` has.
    pub join: Option<&'a Sql>,
}

impl Lookup<'_> {
    pub const fn new(table: &'static str, key: &'static str) -> Self {
        Self { table, key, rows_each: 1, join: None }
    }

    /// ` WHERE (t.a,t.b) IN ((…),(…))`
    fn is_any(&self, keys: &[Sql]) -> Sql {
        let mut sql = sql!(" WHERE (");
        sql.list(",", self.key.split(','), |sql, column| sql.push(self.table).push(".").push(column));
        sql.push(") IN ((").list("),(", keys, |sql, key| sql.push(key)).push("))");
        sql
    }

    /// For scattered keys, this join costs MySQL at most half of what a `WHERE` does.
    fn joined_to(&self, keys: &[Sql]) -> Sql {
        let (Self { table, key, .. }, mut sql) = (*self, sql!("(VALUES "));
        sql.list(",", keys, |sql, key| sql.push("ROW(").push(key).push(")"));
        sql.push(&sql!(") AS wanted (", key, ") STRAIGHT_JOIN ", table, " FORCE INDEX (PRIMARY) USING (", key, ")"));
        sql
    }
}

impl Dialect {
    pub(super) fn session(self) -> Sql {
        const COMMON: &str = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; \
            SET SESSION time_zone='+00:00', innodb_lock_wait_timeout=2";
        const TIMEOUTS: &str = ", wait_timeout=120, net_write_timeout=5, net_read_timeout=5";
        // Without the last setting of each, a look-up of many keys can silently become a table scan.
        match self {
            Self::Mysql => sql!(COMMON, TIMEOUTS, ", range_optimizer_max_mem_size=0"),
            Self::Mariadb => sql!(COMMON, TIMEOUTS, ", in_predicate_conversion_threshold=0"),
            Self::Vitess => sql!(COMMON, ", range_optimizer_max_mem_size=0"),
        }
    }

    /// A frozen origin must not hold a row lock. MySQL hangs up on a transaction that is idle for 3 s, and Vitess ends
    /// one that outlasts its purpose's time.
    pub(super) fn begin(self, purpose: Purpose) -> Sql {
        match self {
            Self::Vitess => sql!("SET transaction_timeout=", clock::millis(purpose.timeout()), "; BEGIN;"),
            _ => sql!("SET SESSION wait_timeout=3; START TRANSACTION;"),
        }
    }

    pub(super) fn commit(self) -> &'static str {
        match self {
            Self::Vitess => "COMMIT",
            _ => "COMMIT; SET SESSION wait_timeout=120",
        }
    }

    /// Lifts Vitess's limits of rows and time from statements that read much.
    pub fn unlimited(self, statements: &Sql) -> Sql {
        match self {
            Self::Vitess => sql!("SET workload='olap';", statements, "; SET workload='oltp'"),
            _ => statements.clone(),
        }
    }

    /// The end of an `INSERT` that updates the rows which exist. `new.x` is the column of the row that was offered.
    pub fn or_update(self, assignments: impl Part) -> Sql {
        let assignments = sql!(assignments);
        if self == Self::Mysql {
            return sql!(" AS new ON DUPLICATE KEY UPDATE ", &assignments);
        }
        let mut parts = assignments.0.split("new.");
        let mut text = format!(" ON DUPLICATE KEY UPDATE {}", parts.next().unwrap_or_default());
        for part in parts {
            let end = part.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').unwrap_or(part.len());
            text.extend(["VALUES(", &part[..end], ")", &part[end..]]);
        }
        Sql(text)
    }

    /// Statements that between them select the rows of these keys, each ended by `;`. No key may come twice.
    pub fn select_by_key(self, columns: impl Part, from: Lookup<'_>, keys: &[Sql], after: impl Part + Copy) -> Sql {
        let (columns, none, mut sql) = (sql!(columns), Sql::default(), Sql::default());
        let (join, most_rows) =
            (from.join.unwrap_or(&none), if self == Self::Vitess { VITESS_MOST_ROWS } else { usize::MAX });
        for keys in keys.chunks((most_rows / from.rows_each.max(1)).clamp(1, KEYS_PER_STATEMENT)) {
            sql.push("SELECT ").push(&columns).push(" FROM ");
            match self {
                Self::Mysql => sql.push(&from.joined_to(keys)).push(join),
                _ => sql.push(from.table).push(" FORCE INDEX (PRIMARY)").push(join).push(&from.is_any(keys)),
            };
            sql.push(after).push(";");
        }
        sql
    }

    /// Deletes such rows, and locks no others. Left to itself, a server would rather scan a small table, and wait for
    /// every transaction that is adding a row to it.
    pub fn delete_by_key(self, from: Lookup<'_>, keys: &[Sql]) -> Sql {
        let (table, mut sql) = (from.table, Sql::default());
        for keys in keys.chunks(KEYS_PER_STATEMENT) {
            sql.push(&match self {
                Self::Mysql => sql!("DELETE FROM ", table, " USING ", &from.joined_to(keys)),
                Self::Mariadb => sql!("DELETE ", table, " FROM ", table, " FORCE INDEX (PRIMARY)", &from.is_any(keys)),
                Self::Vitess => sql!("DELETE /*+ INDEX(", table, " PRIMARY) */ FROM ", table, &from.is_any(keys)),
            });
            sql.push(";");
        }
        sql
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_offered_row_is_named_as_each_server_knows_it() {
        let update = |dialect: Dialect| dialect.or_update("a=IF(new.a_b>t.a,new.a,0), c=new.c").0;
        assert_eq!(update(Dialect::Mysql), " AS new ON DUPLICATE KEY UPDATE a=IF(new.a_b>t.a,new.a,0), c=new.c");
        assert_eq!(update(Dialect::Mariadb), " ON DUPLICATE KEY UPDATE a=IF(VALUES(a_b)>t.a,VALUES(a),0), c=VALUES(c)");
    }

    #[test]
    fn no_statement_can_find_more_rows_than_vitess_allows() {
        let (from, keys) = (Lookup { rows_each: 1_024, ..Lookup::new("t", "a") }, vec![sql!(1u8); 20]);
        let statements = |dialect: Dialect| dialect.select_by_key("a", from, &keys, "").0.matches(';').count();
        assert_eq!([Dialect::Mysql, Dialect::Vitess].map(statements), [1, 3]);
    }
}
