//! Reading the rows of an event by one rule.

use std::panic::{AssertUnwindSafe, catch_unwind};

use mysql_async::Value;
use mysql_async::binlog::events::{RowsEventData, TableMapEvent};
use mysql_async::binlog::row::BinlogRow;
use mysql_async::binlog::value::BinlogValue;

use super::column::Column;
use super::schema::{Role, Rule};

/// The values that the rule's column had and has. The error says why the whole namespace must go instead.
pub fn read(rule: &Rule, event: &RowsEventData<'_>, map: &TableMapEvent<'_>) -> Result<Vec<Value>, String> {
    let Rule { table, watch, .. } = rule;
    let cascade = || format!("a change of {table} may have reached {} by a foreign key", watch.table);
    let (is_insert, is_delete) = (event.columns_before_image().is_none(), event.columns_after_image().is_none());
    if let Role::Parent { on_delete, on_update } = rule.role {
        match () {
            () if is_delete && on_delete => return Err(cascade()),
            () if is_delete || is_insert || !on_update => return Ok(Vec::new()),
            () => {}
        }
    }

    let column = rule.column.as_ref()?;
    let mut values = Vec::new();
    for [before, after] in logged(column, event, map).ok_or_else(|| format!("rows of {table} cannot be decoded"))? {
        if rule.role != Role::Watched {
            // An image leaves a column out only if it has not changed.
            if after.is_some() && after != before {
                return Err(cascade());
            }
            continue;
        }
        let name = &column.name;
        if if is_insert { &after } else { &before }.is_none() {
            return Err(format!("the log lacks {name} for a row of {table}; set binlog_row_image to FULL"));
        }
        for value in before.iter().chain(after.iter().filter(|_| after != before)) {
            values.extend(
                column.kind.values(value).ok_or_else(|| format!("a {name} of {table} cannot be read as an id"))?,
            );
        }
    }
    Ok(values)
}

/// For each row, the column in its images before and after, where they have it.
fn logged(column: &Column, event: &RowsEventData<'_>, map: &TableMapEvent<'_>) -> Option<Vec<[Option<Value>; 2]>> {
    let [before_at, after_at] = [event.columns_before_image(), event.columns_after_image()].map(|present| {
        let present = present.filter(|present| present.get(column.position).is_some_and(|bit| *bit))?;
        Some(present[..column.position].count_ones())
    });
    let value = |row: Option<BinlogRow>, at: Option<usize>| match row?.as_ref(at?)? {
        BinlogValue::Value(value) => Some(value.clone()),
        _ => None,
    };
    let rows =
        event.rows(map).map(|row| row.ok().map(|(before, after)| [value(before, before_at), value(after, after_at)]));
    // The driver indexes into what the server sent, and a type that it does not expect must not end the origin.
    catch_unwind(AssertUnwindSafe(|| rows.collect())).ok()?
}
