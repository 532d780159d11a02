//! Foreign keys that change a table's rows when another's change. MariaDB, and MySQL before 9.6, log only the other's.

use super::watch::{Table, unquoted};

#[derive(Debug, PartialEq)]
pub struct Cascade {
    pub parent: Table,
    /// The child's, each with the parent's that it refers to.
    pub columns: Vec<(String, String)>,
    pub on_delete: bool,
    pub on_update: bool,
}

/// From what `SHOW CREATE TABLE` gives, since MariaDB's `information_schema` hides keys from a user who may only read.
pub fn of(definition: &str, database: &str) -> Vec<Cascade> {
    let cascade = |line: &str| {
        let (own, rest) = line.split_once(" FOREIGN KEY (")?.1.split_once(") REFERENCES ")?;
        let (parent, rest) = rest.split_once(" (")?;
        let (referred, actions) = rest.split_once(')')?;
        let acts = |event: &str| ["CASCADE", "SET"].iter().any(|act| actions.contains(&format!("ON {event} {act}")));
        Some(Cascade {
            parent: Table::parse(parent, Some(database))?,
            columns: own.split(',').map(unquoted).zip(referred.split(',').map(unquoted)).collect(),
            on_delete: acts("DELETE"),
            on_update: acts("UPDATE"),
        })
    };
    definition.lines().filter_map(cascade).filter(|cascade| cascade.on_delete || cascade.on_update).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_that_change_rows_count() {
        let definition = "CREATE TABLE `prices` (\n  `id` int NOT NULL,\n\
              CONSTRAINT `a` FOREIGN KEY (`goods_id`) REFERENCES `goods` (`id`) ON DELETE CASCADE,\n\
              CONSTRAINT `b` FOREIGN KEY (`tax`) REFERENCES `taxes` (`id`) ON DELETE RESTRICT,\n\
              CONSTRAINT \"c\" FOREIGN KEY (\"x\", \"y\") REFERENCES \"geo\".\"zones\" (\"a\", \"b\") ON UPDATE SET NULL\n)";
        let found = of(definition, "shop").into_iter().map(|cascade| {
            format!("{} {:?} {} {}", cascade.parent, cascade.columns, cascade.on_delete, cascade.on_update)
        });
        let expected =
            [r#"shop.goods [("goods_id", "id")] true false"#, r#"geo.zones [("x", "a"), ("y", "b")] false true"#];
        assert_eq!(Vec::from_iter(found), expected);
    }
}
