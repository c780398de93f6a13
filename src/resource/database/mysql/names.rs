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

pub struct Names {
    pub from: String,
    pub to: &'static str,
    /// The source's tables and views.
    pub tables: BTreeSet<String>,
}

pub fn runs_strings(definition: &str) -> bool {
    regex(r"(?i)\b(PREPARE|EXECUTE\s+IMMEDIATE)\b").is_match(definition)
}

impl Names {
    /// Also drops the definer, which takes a privilege to set.
    pub fn retarget(&self, definition: &str) -> String {
        let definition =
            regex(r"^(CREATE\s+(?:ALGORITHM=\w+\s+)?)DEFINER=\S+\s").replace(definition, "$1");
        self.requalify(&definition, runs_strings(&definition))
    }

    /// Whether a retargeted definition still has the source's name where a statement could take it for
    /// a database. Any string can become a statement if some routine of the database runs strings.
    pub fn may_still_reach_source(&self, definition: &str, any_runs_strings: bool) -> bool {
        let source = self.from.to_lowercase();
        let definition = definition.to_lowercase();
        let pieces = regex(r#"(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|/\*.*?\*/|(?:--\s|#)[^\n]*"#);
        let mut code = String::new();
        let mut code_start = 0;
        for piece in pieces.find_iter(&definition) {
            let text = piece.as_str();
            let is_a_string = text.starts_with(['\'', '"']);
            if is_a_string && any_runs_strings && ends_after_name(text, &source) {
                return true;
            }
            code += &definition[code_start..piece.start()];
            code_start = piece.end();
            // The server runs what stands in a comment of this form.
            code += if text.starts_with("/*!") || text.starts_with("/*m!") {
                text
            } else {
                " "
            };
        }
        code += &definition[code_start..];

        // A table or an alias may have the name too, but then a column follows it.
        let qualified = regex(r"(\.\s*)?`?([\w$-]+)`?\s*\.\s*`?([\w$-]+)`?(\s*\()?");
        qualified.captures_iter(&code).any(|name| {
            let is_table = |table: &String| table.to_lowercase() == name[3];
            let is_no_column = name.get(4).is_some() || self.tables.iter().any(is_table);
            name.get(1).is_none() && name[2] == source && is_no_column
        })
    }

    fn requalify(&self, sql: &str, strings_are_sql: bool) -> String {
        let tokens = regex(
            r#"(?s)'(?:[^'\\]|\\.)*'|/\*.*?\*/|(?:--\s|#)[^\n]*|(\.\s*)?(?:`((?:[^`]|``)*)`|"([^"]*)"|([\w$]+))(\s*\.)?"#,
        );
        // A table or an alias may have its database's name. `shop.id` is then a column, and the database
        // is meant only before a table's name, or where one belongs.
        let is_table_too = mentions_table(sql, &self.from);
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
                && name.as_deref() == Some(self.from.as_str())
                && (!is_table_too
                    || next.captures(rest).is_some_and(is_before_table)
                    || BEFORE_A_TABLE.contains(&previous.to_lowercase().as_str()));
            previous = token[0].to_owned();
            match previous.split_at(usize::from(previous.starts_with(['\'', '"']))) {
                _ if is_source => format!("{}.", quoted(self.to)),
                (quote @ ("'" | "\""), text) if strings_are_sql && text.contains(&self.from) => {
                    format!("{quote}{}", self.requalify(text, false))
                }
                _ => previous.clone(),
            }
        });
        requalified.into_owned()
    }
}

/// Whether a string has the name as a word before a dot, or at its end, where a dot may be added.
fn ends_after_name(string: &str, name: &str) -> bool {
    string.match_indices(name).any(|(start, _)| {
        let starts_a_word = !string[..start].ends_with(|c: char| c.is_alphanumeric() || c == '_');
        let rest = string[start + name.len()..].trim_start_matches(['`', ' ']);
        starts_a_word && (rest.starts_with('.') || rest.len() == 1)
    })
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
            from: "shop".into(),
            to: "copy",
            tables: ["stock".into()].into(),
        };
        for (sql, retargeted) in cases {
            assert_eq!(names.retarget(sql), retargeted);
        }
    }

    #[test]
    fn a_name_that_cannot_be_pointed_at_the_copy_is_found() {
        let names = Names {
            from: "shop".into(),
            to: "copy",
            tables: ["log".into()].into(),
        };
        let reaches = |sql: &str, any_runs_strings| {
            names.may_still_reach_source(&names.retarget(sql), any_runs_strings)
        };
        for sql in [
            "EXECUTE IMMEDIATE CONCAT('DELETE FROM ', 'shop', '.t')",
            "EXECUTE IMMEDIATE CONCAT('DELETE FROM `shop`', '.t')",
            "SET @name = \"shop\"",
            "CALL run('DELETE FROM shop.log')",
            "DELETE FROM shop /* ours */ .log",
            "/*!50001 DELETE FROM shop.log */",
            "DELETE FROM SHOP.log",
        ] {
            assert!(reaches(sql, true), "{sql}");
        }
        assert!(!reaches("EXECUTE IMMEDIATE 'DELETE FROM shop.t'", true));
        assert!(!reaches(
            "SELECT 'the shop is open', shop.id FROM orders shop -- shop.log",
            true
        ));
        assert!(!reaches("SELECT 'shop', 'shop.log'", false));
    }
}
