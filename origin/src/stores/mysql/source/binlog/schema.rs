//! What a change of each table's rows means, by the tables as they are now.
//!
//! The log may hold older rows, of other shapes. But then it also holds the statement that changed the shape, which
//! flushes the namespace before any mark from after this reading is passed.

use std::collections::VecDeque;
use std::sync::Arc;

use super::cascades::{self, Cascade};
use super::column::{Column, Kind};
use super::watch::{Answer, Table, Watch};
use crate::support::StoreResult;

pub struct Schema(pub Vec<Rule>);

#[derive(Clone)]
pub struct Rule {
    pub watch: Arc<Watch>,
    pub table: Table,
    /// Or why it is not known. Any change that could matter then flushes the namespace.
    pub column: Result<Column, String>,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Watched,
    /// Its changes reach the watched table by a foreign key, and leave no trace of that in the log.
    Parent {
        on_delete: bool,
        on_update: bool,
    },
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.watch, &other.watch)
            && (&self.table, &self.column, self.role) == (&other.table, &other.column, other.role)
    }
}

impl Schema {
    pub async fn read(watches: &[Arc<Watch>]) -> StoreResult<Self> {
        let mut rules = Vec::new();
        for watch in watches {
            let (table, name) = (&watch.table, &watch.column);
            let column = match cascades_into(watch, table).await? {
                Ok(_) => Column::read(watch, table, name).await?,
                Err(fault) => Err(fault),
            };
            let column = column.and_then(|column| match column.kind {
                Kind::Unsupported => Err(format!("{name} of {table} must be an integer, a decimal, text or binary")),
                _ => Ok(column),
            });
            rules.push(Rule { watch: watch.clone(), table: table.clone(), column, role: Role::Watched });
            if !logs_cascades(watch).await? {
                rules.extend(parents(watch, watches).await?);
            }
        }
        Ok(Self(rules))
    }

    pub fn faults(&self) -> Vec<String> {
        let watched = self.0.iter().filter(|rule| rule.role == Role::Watched);
        watched.filter_map(|rule| Some(rule.watch.named(rule.column.as_ref().err()?))).collect()
    }
}

async fn logs_cascades(watch: &Watch) -> StoreResult<bool> {
    let setting = watch.query("SELECT 1 FROM DUAL WHERE NOT @@innodb_native_foreign_keys", Vec::new()).await?;
    Ok(setting.is_ok_and(|(_, rows)| !rows.is_empty()))
}

async fn cascades_into(watch: &Watch, table: &Table) -> Answer<Vec<Cascade>> {
    Ok(match watch.query(&format!("SHOW CREATE TABLE {}", table.quoted()), Vec::new()).await? {
        Ok((2, rows)) => {
            let definition: Option<String> = rows.first().and_then(|row| row.get_opt(1)?.ok());
            Ok(cascades::of(&definition.unwrap_or_default(), &table.database))
        }
        Ok(_) => Err(format!("{table} is a view: watch the tables behind it")),
        Err(cause) => Err(format!("{table} must be a table on which this user has SELECT: {cause}")),
    })
}

/// Every table from which a chain of cascades leads to the watched one.
async fn parents(watch: &Arc<Watch>, all: &[Arc<Watch>]) -> StoreResult<Vec<Rule>> {
    let holds_ids = |table: &Table, column: &str| {
        let is_it = |other: &Watch| other.table == *table && other.column.eq_ignore_ascii_case(column);
        all.iter().any(|other| other.ns == watch.ns && other.ids.is_none() && is_it(other))
    };
    let (mut rules, mut children) = (Vec::<Rule>::new(), VecDeque::from([watch.table.clone()]));
    while let Some(child) = children.pop_front() {
        for Cascade { parent, columns, on_delete, on_update } in cascades_into(watch, &child).await?.unwrap_or_default()
        {
            // The parent's own row then names the item that the child's belongs to.
            if columns.iter().any(|(own, referred)| holds_ids(&child, own) && holds_ids(&parent, referred)) {
                continue;
            }
            if parent != watch.table && rules.iter().all(|rule| rule.table != parent) {
                children.push_back(parent.clone());
            }
            for (_, referred) in columns {
                let (column, role) =
                    (Column::read(watch, &parent, &referred).await?, Role::Parent { on_delete, on_update });
                rules.push(Rule { watch: watch.clone(), table: parent.clone(), column, role });
            }
        }
    }
    Ok(rules)
}
