//! Points a definition that names the source database at the copy. Otherwise a trigger in the copy
//! would write into the source.

use std::collections::BTreeSet;

use regex_lite::Captures;

use super::sql::quoted;
use crate::text::regex;

const BEFORE_A_TABLE: [&str; 10] = [
    "from",
    "join",
    "into",
    "update",
    "table",
    "call",
    "references",
    "trigger",
    "event",
    "truncate",
];

pub struct Names<'a> {
    pub from: &'a str,
    pub to: &'a str,
    /// The source's tables and views.
    pub tables: BTreeSet<String>,
}

fn runs_strings(definition: &str) -> bool {
    regex(r"(?i)\b(PREPARE|EXECUTE\s+IMMEDIATE)\b").is_match(definition)
}

impl Names<'_> {
    /// Also drops the definer, which takes a privilege to set.
    pub fn retarget(&self, definition: &str) -> String {
        let definition =
            regex(r"^(CREATE\s+(?:ALGORITHM=\w+\s+)?)DEFINER=\S+\s").replace(definition, "$1");
        self.requalify(&definition, runs_strings(&definition))
    }

    /// Whether a definition may put the source's name together at run time, where nothing can retarget it.
    pub fn may_assemble_source(&self, definition: &str) -> bool {
        let alone = [format!("'{}'", self.from), format!("'`{}`'", self.from)];
        runs_strings(definition) && alone.iter().any(|literal| definition.contains(literal))
    }

    fn requalify(&self, sql: &str, strings_are_sql: bool) -> String {
        let tokens = regex(
            r#"(?s)'(?:[^'\\]|\\.)*'|/\*.*?\*/|(?:--\s|#)[^\n]*|(\.\s*)?(?:`((?:[^`]|``)*)`|"([^"]*)"|([\w$]+))(\s*\.)?"#,
        );
        // A table or an alias may have its database's name. `shop.id` is then a column, and the database
        // is meant only before a table's name, or where one belongs.
        let is_table_too = mentions_table(sql, self.from);
        let next = regex(r"^\s*(?:`([^`]*)`|([\w$]+))(\s*[.(])?");
        let is_before_table = |next: Captures| {
            next.get(3).is_some()
                || next
                    .get(1)
                    .or(next.get(2))
                    .is_some_and(|name| self.tables.contains(name.as_str()))
        };
        let mut previous = String::new();
        let requalified = tokens.replace_all(sql, |token: &Captures| {
            let name = (2..=4)
                .find_map(|group| token.get(group))
                .map(|name| name.as_str().replace("``", "`"));
            let is_qualifier =
                token.get(5).is_some() && token.get(1).is_none() && !previous.ends_with('.');
            let rest = &sql[token.get(0).map_or(0, |whole| whole.end())..];
            let is_source = is_qualifier
                && name.as_deref() == Some(self.from)
                && (!is_table_too
                    || next.captures(rest).is_some_and(is_before_table)
                    || BEFORE_A_TABLE.contains(&previous.to_lowercase().as_str()));
            previous = token[0].to_owned();
            match previous.split_at(usize::from(previous.starts_with(['\'', '"']))) {
                _ if is_source => format!("{}.", quoted(self.to)),
                (quote @ ("'" | "\""), text) if strings_are_sql && text.contains(self.from) => {
                    format!("{quote}{}", self.requalify(text, false))
                }
                _ => previous.clone(),
            }
        });
        requalified.into_owned()
    }
}

/// Whether the name also stands anywhere without a dot after it, as a table's does.
fn mentions_table(sql: &str, name: &str) -> bool {
    let words = regex(r"'[^']*'|`?([\w$-]+)`?(\s*\.)?");
    words.captures_iter(sql).any(|word| {
        word.get(1).is_some_and(|found| found.as_str() == name) && word.get(2).is_none()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_database_qualifier_is_retargeted() {
        let cases = [
            (
                "CREATE DEFINER=`a`@`%` TRIGGER t AFTER INSERT ON shop.o FOR EACH ROW INSERT INTO `shop`.log SET m = 'shop.o'",
                "CREATE TRIGGER t AFTER INSERT ON `copy`.o FOR EACH ROW INSERT INTO `copy`.log SET m = 'shop.o'",
            ),
            (
                "select shop.id, shop.shop.x from shop.shop, workshop.y",
                "select shop.id, `copy`.shop.x from `copy`.shop, workshop.y",
            ),
            (
                "update ignore shop.stock set n = 0 where shop = 1",
                "update ignore `copy`.stock set n = 0 where shop = 1",
            ),
            (
                "update o, shop.stock s set shop = 1",
                "update o, `copy`.stock s set shop = 1",
            ),
            (
                "execute immediate 'delete from shop.log'",
                "execute immediate 'delete from `copy`.log'",
            ),
        ];
        let names = Names {
            from: "shop",
            to: "copy",
            tables: ["stock".into()].into(),
        };
        for (sql, retargeted) in cases {
            assert_eq!(names.retarget(sql), retargeted);
        }
    }

    #[test]
    fn a_name_that_is_put_together_at_run_time_is_found() {
        let names = super::Names {
            from: "shop",
            to: "copy",
            tables: Default::default(),
        };
        assert!(
            names.may_assemble_source("EXECUTE IMMEDIATE CONCAT('DELETE FROM ', 'shop', '.t')")
        );
        assert!(!names.may_assemble_source("EXECUTE IMMEDIATE 'DELETE FROM shop.t'"));
        assert!(!names.may_assemble_source("SELECT 'shop'"));
    }
}
