//! Text with `${resource.field}` and `${VARIABLE}` in it, as `[env]`, `[files]` and `from` take it.

use crate::Vars;
use crate::text::is_variable_name;

/// What a template can ask of a resource. `env.NAME` gives one of its variables too.
pub const FIELDS: [&str; 7] = ["url", "name", "host", "port", "user", "password", "path"];

#[derive(Clone, Debug, PartialEq)]
pub struct Template<'a>(Vec<Piece<'a>>);

#[derive(Clone, Debug, PartialEq)]
enum Piece<'a> {
    Text(&'a str),
    /// One of the main checkout's variables.
    Variable(&'a str),
    Field(Field<'a>),
}

/// A `${resource.field}`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field<'a> {
    pub resource: &'a str,
    pub name: &'a str,
}

/// Why a template cannot be filled in.
#[derive(Debug, PartialEq)]
pub enum Gap<'a> {
    UnsetVariable(&'a str),
    Field(Field<'a>),
}

impl<'a> Template<'a> {
    /// `$${` stands for `${`. Anything else that is neither a field nor a variable is text.
    pub fn parse(text: &'a str) -> Self {
        let mut pieces = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            rest = after;
            if let Some(before_escape) = before.strip_suffix('$') {
                pieces.extend([Piece::Text(before_escape), Piece::Text("${")]);
            } else if let Some((inside, after_brace)) = after.split_once('}')
                && let Some(piece) = Piece::parse(inside)
            {
                pieces.extend([Piece::Text(before), piece]);
                rest = after_brace;
            } else {
                pieces.extend([Piece::Text(before), Piece::Text("${")]);
            }
        }
        pieces.push(Piece::Text(rest));
        Self(pieces)
    }

    /// Whether a value of `[env]` or `[files]` is a template. One that names no resource is plain text.
    pub fn is_one(text: &str) -> bool {
        Template::parse(&text.replace("$${", "${"))
            .fields()
            .next()
            .is_some()
    }

    pub fn fields(&self) -> impl Iterator<Item = Field<'a>> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Field(field) => Some(*field),
            _ => None,
        })
    }

    /// An empty variable is a value. Only one that is not set at all is a gap.
    pub fn fill(
        &self,
        vars: &Vars,
        field_of: &dyn Fn(Field) -> Option<String>,
    ) -> Result<String, Gap<'a>> {
        let mut filled = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => filled += text,
                Piece::Variable(name) => {
                    filled += vars.get(*name).ok_or(Gap::UnsetVariable(name))?
                }
                Piece::Field(field) => filled += &field_of(*field).ok_or(Gap::Field(*field))?,
            }
        }
        Ok(filled)
    }

    /// Fills in a template that can name no resource. The error is the variable or field without a value.
    pub fn fill_variables(&self, vars: &Vars) -> Result<String, String> {
        self.fill(vars, &|_| None).map_err(|gap| match gap {
            Gap::UnsetVariable(name) => name.into(),
            Gap::Field(field) => field.to_string(),
        })
    }
}

impl<'a> Piece<'a> {
    fn parse(inside: &'a str) -> Option<Self> {
        if is_variable_name(inside) {
            return Some(Self::Variable(inside));
        }
        let (resource, name) = inside.split_once('.')?;
        let is_a_word = |word: &str| {
            !word.is_empty()
                && word
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        };
        (is_a_word(resource) && is_a_word(name)).then_some(Self::Field(Field { resource, name }))
    }
}

impl std::fmt::Display for Field<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "${{{}.{}}}", self.resource, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_and_variables_are_filled_in_and_the_rest_is_text() {
        let vars = Vars::from([("EMPTY".into(), String::new())]);
        let fill =
            |text| Template::parse(text).fill(&vars, &|field| Some(field.name.to_uppercase()));
        assert_eq!(
            fill("a${db.url}:${EMPTY}$x ${a b} $${db.url} ${").unwrap(),
            "aURL:$x ${a b} ${db.url} ${"
        );
        assert_eq!(fill("${UNSET}"), Err(Gap::UnsetVariable("UNSET")));
        assert!(Template::is_one("$${db.url}") && !Template::is_one("${HOME}"));
    }
}
