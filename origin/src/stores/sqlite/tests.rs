//! The Ledger's conformance suite, and what can befall a file.

use std::fs;
use std::path::Path;

use futures_util::FutureExt;
use seawall_shared::ids::Subject;
use tempfile::tempdir;

use super::*;
use crate::ledger::conformance::{Tested, suite};
use crate::ledger::{ItemTable, Repairs};
use crate::support::StoreError;
use crate::support::finding::Severity;

suite!(with_ledger);

#[async_trait]
impl Tested for Sqlite {
    async fn tamper(&self, statements: &'static str) {
        self.write(Purpose::Scan, move |connection| Ok(connection.execute_batch(statements)?)).await.unwrap();
    }
}

async fn with_ledger(case: impl AsyncFnOnce(&dyn Tested)) {
    let folder = tempdir().unwrap();
    case(&*opened(&folder.path().join("seawall.db"), Role::Server).await).await;
}

fn config(path: &Path) -> SqliteConfig {
    SqliteConfig { path: path.into() }
}

async fn opened(path: &Path, role: Role) -> Arc<Sqlite> {
    let sqlite = Sqlite::new(&config(path), Lanes::default(), role).unwrap();
    sqlite.clone().open().await;
    sqlite
}

fn refusal(path: &Path) -> String {
    format!("{:#}", Sqlite::new(&config(path), Lanes::default(), Role::Server).err().unwrap())
}

impl Sqlite {
    async fn put(&self, id: &str, bytes: usize) -> StoreResult<()> {
        self.write_item(&Subject::parse("n", id).unwrap(), Some(&vec![0; bytes]), Repairs::default()).await
    }

    async fn ids(&self) -> Vec<String> {
        self.query(Purpose::Items, vec![sql!("SELECT id FROM items ORDER BY id")], |row| row.take()).await.unwrap()
    }
}

#[tokio::test]
async fn a_file_has_one_server_and_any_tools() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("seawall.db");
    let server = opened(&path, Role::Server).await;
    assert!(refusal(&path).ends_with("seawall.db is in use by another `seawall serve`"));
    opened(&path, Role::Tool).await.put("a", 1).await.unwrap();
    drop(server);
    assert_eq!(opened(&path, Role::Server).await.ids().await, ["a"]);
}

#[test]
fn what_is_not_seawall_s_is_refused_and_left_alone() {
    let folder = tempdir().unwrap();
    let [text, foreign] = ["text", "foreign"].map(|name| folder.path().join(name));
    fs::write(&text, "ns,id,user\n".repeat(100)).unwrap();
    Connection::open(&foreign).unwrap().execute_batch("CREATE TABLE settings (theme)").unwrap();
    for (path, cause) in [(text, "is not a database"), (foreign, "another program's tables")] {
        let before = fs::read(&path).unwrap();
        assert!(refusal(&path).contains(cause));
        assert_eq!(fs::read(&path).unwrap(), before);
    }
    assert!(refusal(folder.path()).contains("is a folder"));
    assert!(refusal(&folder.path().join("absent/seawall.db")).ends_with("absent/seawall.db does not exist"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[tokio::test]
async fn a_write_that_was_given_up_is_never_committed() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("seawall.db");
    let (sqlite, other) = (opened(&path, Role::Server).await, Connection::open(&path).unwrap());
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let (mut polling, mut queued) = (sqlite.put("polling", 1).boxed(), sqlite.put("queued", 1).boxed());
    assert!((&mut polling).now_or_never().is_none() && (&mut queued).now_or_never().is_none());
    assert!(sqlite.ids().await.is_empty());
    drop((polling, queued));
    let (waited, ()) = tokio::join!(biased; sqlite.put("waited", 1), async { other.execute_batch("COMMIT").unwrap() });
    waited.unwrap();
    assert_eq!(sqlite.ids().await, ["waited"]);
}

#[tokio::test]
async fn a_full_file_refuses_writes_until_there_is_room() {
    let folder = tempdir().unwrap();
    let sqlite = opened(&folder.path().join("seawall.db"), Role::Server).await;
    sqlite.put("a", 1).await.unwrap();
    sqlite.tamper("PRAGMA max_page_count=1").await;
    assert!(matches!(sqlite.put("b", 100_000).await, Err(StoreError::Full("SQLite"))));
    assert_eq!(sqlite.ids().await, ["a"]);
    sqlite.tamper("PRAGMA max_page_count=1000").await;
    sqlite.put("b", 100_000).await.unwrap();
}

#[tokio::test]
async fn a_backup_has_what_is_committed_and_overwrites_nothing() {
    let folder = tempdir().unwrap();
    let [path, copy] = ["seawall.db", "it's a copy"].map(|name| folder.path().join(name));
    assert!(backup(&config(&path), &copy).await.unwrap_err().to_string().ends_with("does not exist"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    let sqlite = opened(&path, Role::Server).await;
    sqlite.put("a", 1).await.unwrap();
    let other = Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE; DELETE FROM items").unwrap();
    let files = fs::read_dir(&folder).unwrap().count();
    backup(&config(&path), &copy).await.unwrap();
    assert!(backup(&config(&path), &copy).await.unwrap_err().to_string().contains("exists"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), files + 1);
    assert_eq!(opened(&copy, Role::Server).await.ids().await, ["a"]);
}

#[tokio::test]
async fn the_doctor_tells_what_is_wrong_and_creates_nothing() {
    let folder = tempdir().unwrap();
    let [path, astray] = ["seawall.db", "absent/seawall.db"].map(|name| folder.path().join(name));
    let problems_and_warnings = async |path: &Path, uses_redis| {
        let checks = doctor::examine(&config(path), Lanes::default(), uses_redis).await;
        let findings: Vec<_> = checks.into_iter().flat_map(|check| check.findings).flatten().collect();
        [Severity::Problem, Severity::Warning]
            .map(|kind| findings.iter().filter(|found| found.severity == kind).count())
    };
    assert_eq!(
        [problems_and_warnings(&path, false).await, problems_and_warnings(&astray, false).await],
        [[0, 1], [1, 0]]
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    let sqlite = opened(&path, Role::Server).await;
    Settings::verify(&*sqlite, Lanes::default(), false).await.unwrap().unwrap();
    assert_eq!([problems_and_warnings(&path, false).await, problems_and_warnings(&path, true).await], [[0, 0], [1, 0]]);
}
