//! From the tables of format 1 to those of format 2, in place. Each step looks at what is there before it acts, so
//! any of them can be cut off and run again. `deploy/back-to-format-1.sql` is the way back.

use super::{Migration, has_column};
use crate::ledger::Settings;
use crate::stores::mysql::client::{Sql, sql};
use crate::support::StoreResult;

const TOMBSTONES_PER_STEP: usize = 5_000;

/// Each table with a column that it has only in format 2, and the name that it is given.
const RENAMED: [(&str, &str, &str); 3] = [
    ("like_counts", "revision", "lane_counts"),
    ("repairs", "records", "old_repairs"),
    ("tombstones", "lane", "old_tombstones"),
];

/// Each table with its first new column. They go at the end, where MySQL adds them without rewriting any row. Only
/// `subjects` is rewritten, for its new indexes.
const NEW_COLUMNS: [(&str, &str, &str); 3] = [
    ("likes", "reaction", "ADD reaction TINYINT UNSIGNED NULL, ADD amount TINYINT UNSIGNED NULL"),
    (
        "lane_counts",
        "revision",
        "ADD revision BIGINT UNSIGNED NOT NULL DEFAULT 0, ADD reactions VARBINARY(4096) NULL, ADD buckets BLOB NULL",
    ),
    (
        "subjects",
        "revision",
        "ADD revision BIGINT UNSIGNED NOT NULL DEFAULT 0, ADD base_version BIGINT UNSIGNED NOT NULL DEFAULT 0, \
         ADD buckets BLOB NULL, \
         ADD rank_1h BIGINT NOT NULL DEFAULT 0, ADD KEY rank_1h (ns, rank_1h, id), \
         ADD rank_24h BIGINT NOT NULL DEFAULT 0, ADD KEY rank_24h (ns, rank_24h, id), \
         ADD rank_7d BIGINT NOT NULL DEFAULT 0, ADD KEY rank_7d (ns, rank_7d, id), \
         ADD rank_30d BIGINT NOT NULL DEFAULT 0, ADD KEY rank_30d (ns, rank_30d, id)",
    ),
];

impl Migration<'_> {
    /// Makes `settings` say of format 1 what that records under another name, or not at all.
    pub(super) async fn recognise_format_1(&mut self) -> StoreResult<()> {
        if let Some(lanes @ 1..) = self.settings.get("lanes") {
            self.settings.0.insert(Settings::LANES.into(), lanes);
        }
        // Its `migrate` recorded the version last, and may have been cut off after any table.
        if self.settings.schema() == 0 && self.lacks("likes", "reaction").await? {
            self.settings.0.insert(Settings::SCHEMA.into(), 1);
        }
        Ok(())
    }

    /// No process of format 1 can start after this, and none that is running can write: each of its transactions
    /// names `like_counts`, or the column `body` of `repairs`.
    pub async fn fence(&mut self) -> StoreResult<()> {
        let record = sql! {
            "REPLACE INTO settings VALUES ('", Settings::LANES, "',", self.mysql.lanes.count(), "),('",
            Settings::USES_REDIS, "',1),('", Settings::SCHEMA, "',1),('lanes',0)",
        };
        self.run(record).await?;
        let mut renames = Vec::new();
        for (table, new_column, new_name) in RENAMED {
            if self.lacks(table, new_column).await? {
                renames.push(sql!(table, " TO ", new_name));
            }
        }
        if !renames.is_empty() {
            let mut rename = sql!("RENAME TABLE ");
            rename.list(",", &renames, |sql, each| sql.push(each));
            self.run(rename).await?;
        }
        Ok(())
    }

    pub async fn add_columns(&mut self) -> StoreResult<()> {
        for (table, first, columns) in NEW_COLUMNS {
            if self.lacks(table, first).await? {
                self.run(sql!("ALTER TABLE ", table, " ", columns)).await?;
            }
        }
        self.create_tables().await
    }

    /// Whether the table exists, and does not have the column.
    async fn lacks(&mut self, table: &'static str, column: &'static str) -> StoreResult<bool> {
        let select = sql! {
            "SELECT 1 FROM information_schema.columns WHERE table_schema=DATABASE() AND table_name='", table,
            "' HAVING SUM(column_name='", column, "')=0",
        };
        Ok(!self.run(select).await?.is_empty())
    }

    /// Their records are unchanged, since those of format 1 are the plain ones of format 2.
    pub async fn move_repairs(&mut self) -> StoreResult<()> {
        if has_column(&mut self.connection, "old_repairs", "body").await? {
            let copy = "INSERT IGNORE INTO repairs SELECT lane,number,due_at,body FROM old_repairs";
            self.run(sql!(copy, "; DROP TABLE old_repairs")).await?;
        }
        Ok(())
    }

    /// Gives each its lane, in the order of their key and from where the new table ends. `progress` is told how many
    /// have been moved, and of how many.
    pub async fn move_tombstones(&mut self, progress: &dyn Fn(u64, u64)) -> StoreResult<()> {
        if !has_column(&mut self.connection, "old_tombstones", "version").await? {
            return Ok(());
        }
        let sizes = self.run(sql!("SELECT COUNT(*) FROM tombstones; SELECT COUNT(*) FROM old_tombstones")).await?;
        let sizes = sizes.into_iter().map(|mut row| row.count()).collect::<StoreResult<Vec<_>>>()?;
        let [mut moved, all] = sizes.try_into().unwrap_or_default();
        loop {
            progress(moved, all);
            let rows = self.next_tombstones().await?;
            if rows.is_empty() {
                return self.run(sql!("DROP TABLE old_tombstones")).await.map(drop);
            }
            let mut insert = Sql::default();
            insert.insert(
                "INSERT INTO tombstones (version,ns,id,visitor,user,lane)",
                &rows,
                |sql, row| sql.push(row),
                "",
            );
            self.run(insert).await?;
            moved += rows.len() as u64;
        }
    }

    async fn next_tombstones(&mut self) -> StoreResult<Vec<Sql>> {
        const KEY: &str = "version,ns,id,visitor,user";
        let last = sql!(
            "SELECT ",
            KEY,
            " FROM tombstones ORDER BY version DESC,ns DESC,id DESC,visitor DESC,user DESC LIMIT 1"
        );
        let mut select = sql!("SELECT ", KEY, " FROM old_tombstones FORCE INDEX (PRIMARY)");
        if let Some(mut row) = self.run(last).await?.pop() {
            // MySQL seeks by the first condition only.
            let version = row.take::<u64>()?;
            select.push(&sql!(
                " WHERE version>=",
                version,
                " AND (",
                KEY,
                ")>(",
                version,
                ",",
                &row.subject()?,
                ",",
                &row.user()?,
                ")"
            ));
        }
        let rows = self.run(sql!(&select, " ORDER BY ", KEY, " LIMIT ", TOMBSTONES_PER_STEP)).await?.into_iter();
        let rows = rows.map(|mut row| {
            let (version, subject, user) = (row.take::<u64>()?, row.subject()?, row.user()?);
            Ok(sql!(version, ",", &subject, ",", &user, ",", self.mysql.lanes.of_user(&user)))
        });
        rows.collect()
    }
}
