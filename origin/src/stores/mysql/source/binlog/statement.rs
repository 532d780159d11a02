//! What a statement in the log can have done. This errs on the side of too much.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::watch::Table;

/// A comment that starts with `!` or `M!` and a version is run, so only that start is passed over.
static COMMENTS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^(?:\s+|/\*m?!\d*|(?s:/\*.*?\*/)|(?:#|--\s).*)*").ok());

#[derive(Debug, PartialEq)]
pub enum Statement {
    Harmless,
    /// It acts on the tables that it names, and on no others.
    Definition(Names),
    /// It may have reached any table, through a trigger, a view or a function.
    Write,
    /// A distributed transaction's rows are logged before this, and are visible only after its commit.
    XaEnd(String),
    XaCommit(String),
}

#[derive(Debug, PartialEq)]
pub struct Names {
    pub verb: String,
    text: String,
    default_database: String,
}

impl Statement {
    pub fn of(text: &str, default_database: &str) -> Self {
        if matches!(text, "BEGIN" | "COMMIT") {
            return Self::Harmless;
        }
        let text = text.to_lowercase();
        let start = COMMENTS.as_ref().and_then(|comments| comments.find(&text)).map_or(0, |comments| comments.end());
        let words =
            Vec::from_iter(text[start..].split(|each| !is_of_word(each)).filter(|word| !word.is_empty()).take(3));
        let xid = || text.split_ascii_whitespace().nth(2).unwrap_or_default().to_owned();
        match words[..] {
            ["xa", "end", ..] => Self::XaEnd(xid()),
            ["xa", "commit", ..] => Self::XaCommit(xid()),
            ["set", "statement", ..] => Self::Write,
            []
            | ["begin" | "commit" | "rollback" | "savepoint" | "release" | "xa", ..]
            | ["grant" | "revoke" | "set" | "flush" | "analyze" | "optimize", ..]
            // Managed services write their heartbeats so.
            | ["insert" | "delete", "into" | "from", "mysql"] => Self::Harmless,
            [verb @ ("alter" | "create" | "drop" | "rename" | "truncate" | "repair"), ..] => {
                let (verb, default_database) = (verb.to_uppercase(), default_database.to_lowercase());
                Self::Definition(Names { verb, text, default_database })
            }
            _ => Self::Write,
        }
    }
}

impl Names {
    pub fn include(&self, table: &Table) -> bool {
        let (database, name) = (table.database.to_lowercase(), table.name.to_lowercase());
        let is_of_all = self.has("database") || self.has("schema");
        (self.has(&name) && self.default_database == database)
            || (self.has(&database) && (is_of_all || self.has(&name)))
    }

    fn has(&self, word: &str) -> bool {
        self.text.match_indices(word).any(|(at, _)| {
            !self.text[..at].ends_with(is_of_word) && !self.text[at + word.len()..].starts_with(is_of_word)
        })
    }
}

fn is_of_word(each: char) -> bool {
    each.is_alphanumeric() || each == '_' || each == '$'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_definition_counts_for_the_tables_that_it_can_mean() {
        let goods = Table::parse("shop.Goods", None).unwrap();
        for (text, database, includes) in [
            ("TRUNCATE goods", "shop", true),
            ("truncate table `SHOP`.`goods`", "", true),
            ("/* gh-ost */ rename table goods to _goods_del, _goods_gho to goods", "shop", true),
            ("-- why\n# not\n/*!40000 ALTER TABLE goods DISABLE KEYS */", "shop", true),
            ("ALTER TABLE sales EXCHANGE PARTITION p WITH TABLE shop.goods", "other", true),
            ("DROP DATABASE shop", "", true),
            ("TRUNCATE goods", "other", false),
            ("DROP TABLE goods_old, old_goods", "shop", false),
            ("DROP DATABASE workshop", "shop", false),
        ] {
            let Statement::Definition(names) = Statement::of(text, database) else { panic!("{text}") };
            assert_eq!(names.include(&goods), includes, "{text}");
        }
    }

    #[test]
    fn what_is_not_known_to_be_harmless_is_a_write() {
        for text in
            ["/* app */UPDATE t SET a=1", "SELECT `f`()", "WITH a AS (…) DELETE", "SET STATEMENT a=1 FOR DELETE"]
        {
            assert_eq!(Statement::of(text, ""), Statement::Write, "{text}");
        }
        for text in ["BEGIN", "ROLLBACK TO `a`", "GRANT ALL ON goods TO a", "INSERT INTO mysql.rds_heartbeat2 …", "# x"]
        {
            assert_eq!(Statement::of(text, ""), Statement::Harmless, "{text}");
        }
        assert_eq!(Statement::of("XA COMMIT X'61',X'',1", ""), Statement::XaCommit("x'61',x'',1".into()));
    }
}
