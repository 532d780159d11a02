//! The config's file, which an origin reads again while it runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Context;
use toml::{Table, Value};

use super::Config;
use super::load::table_of;

/// What a running origin can take over: whole sections, and keys of `[server]`.
const RELOADED_SECTIONS: [&str; 3] = ["auth", "limits", "namespaces"];
const RELOADED_SERVER_KEYS: [&str; 2] = ["cors_origins", "trusted_proxies"];

pub struct ConfigFile {
    path: PathBuf,
    /// As it was at the start, with the environment laid over it.
    table: Table,
}

pub struct Reloaded {
    /// The config of the start, with all that can be reloaded as the file has it now.
    pub config: Config,
    /// The keys that differ from the start's, and that only a restart applies.
    pub needs_restart: Vec<String>,
}

impl ConfigFile {
    pub fn open(path: &Path) -> anyhow::Result<(Self, Config)> {
        Self::open_with(path, environment())
    }

    pub fn open_with(path: &Path, variables: Vec<(String, String)>) -> anyhow::Result<(Self, Config)> {
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read the config {}", path.display()))?;
        let file = Self { path: path.to_owned(), table: table_of(&text, variables).with_context(|| within(path))? };
        let config = file.config_of(file.table.clone())?;
        Ok((file, config))
    }

    /// The whole file must be good, so that a restart would not fail on it either.
    pub fn reload(&self) -> anyhow::Result<Reloaded> {
        let (table, needs_restart) = merge(&self.table, &Self::open(&self.path)?.0.table);
        Ok(Reloaded { config: self.config_of(table)?, needs_restart })
    }

    fn config_of(&self, table: Table) -> anyhow::Result<Config> {
        let mut config = Config::from_table(table).with_context(|| within(&self.path))?;
        if let Some(sqlite) = &mut config.sqlite {
            sqlite.path = self.path.with_file_name("").join(&sqlite.path);
        }
        Ok(config)
    }
}

fn within(path: &Path) -> String {
    format!("in the config {}", path.display())
}

fn environment() -> Vec<(String, String)> {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

/// Takes what can be reloaded from `new` and the rest from `running`, and names the keys of that rest which differ.
fn merge(running: &Table, new: &Table) -> (Table, Vec<String>) {
    let mut merged = running.clone();
    take_over(&mut merged, new, &RELOADED_SECTIONS);
    let mut server = section(running, "server");
    take_over(&mut server, &section(new, "server"), &RELOADED_SERVER_KEYS);
    merged.insert("server".to_owned(), server.into());

    let in_section = |name: &String| {
        let keys = differing(&section(&merged, name), &section(new, name));
        Vec::from_iter(keys.iter().map(|key| format!("{name}.{key}")))
    };
    let needs_restart = differing(&merged, new).iter().flat_map(in_section).collect();
    (merged, needs_restart)
}

fn take_over(table: &mut Table, from: &Table, keys: &[&str]) {
    table.retain(|key, _| !keys.contains(&key));
    table.extend(from.clone().into_iter().filter(|(key, _)| keys.contains(&key.as_str())));
}

fn section(table: &Table, name: &str) -> Table {
    table.get(name).and_then(Value::as_table).cloned().unwrap_or_default()
}

fn differing(one: &Table, other: &Table) -> BTreeSet<String> {
    one.keys().chain(other.keys()).filter(|key| one.get(*key) != other.get(*key)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_needs_a_restart_stays_as_it_was_and_is_named() {
        let table = |text: &str| text.parse::<Table>().unwrap();
        let running = table("sqlite.path = 'a'\nlikes.lanes = 4\nserver.cors_origins = ['*']\nnamespaces.old = {}");
        let new = table("sqlite.path = 'a'\nredis.urls = 'b'\nserver.demo = true\nnamespaces.new = {}\nhot = {}");
        let (merged, needs_restart) = merge(&running, &new);
        assert_eq!(merged, table("sqlite.path = 'a'\nlikes.lanes = 4\nserver = {}\nnamespaces.new = {}"));
        assert_eq!(needs_restart, ["likes.lanes", "redis.urls", "server.demo"]);
    }
}
