//! A variable's value as loaders read it, and where in the file each piece of it comes from.

use std::ops::Range;

use bstr::ByteSlice;

use super::Splice;

/// A value with its quotes and escapes taken away, and `$NAME`, `${NAME}` and `${NAME:-default}` filled in.
#[derive(Clone, Debug, Default)]
pub struct Value {
    pub text: String,
    pieces: Vec<Piece>,
}

#[derive(Clone, Debug)]
struct Piece {
    in_text: Range<usize>,
    in_file: Range<usize>,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// It stands in the file as it is.
    Literal,
    Escape,
    /// The value of another variable.
    Expansion,
}

type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Variables that double each other line by line could otherwise fill the memory.
const LONGEST_EXPANSION: usize = 1 << 16;

impl Value {
    pub(super) fn read(file: &[u8], written: Range<usize>, lookup: Lookup) -> Self {
        let mut value = Self::default();
        let bytes = &file[written.clone()];
        let is_quoted = super::matching_quote(bytes).is_some_and(|close| close + 1 == bytes.len());
        let inside = written.start + 1..written.end.saturating_sub(1);
        match bytes.first() {
            Some(b'"') if is_quoted => value.expand(file, inside, lookup),
            _ if is_quoted => value.push_literal(file, inside),
            _ => value.expand(file, written, lookup),
        }
        value
    }

    fn expand(&mut self, file: &[u8], range: Range<usize>, lookup: Lookup) {
        let mut at = range.start;
        while let Some(offset) = file[at..range.end].find_byteset(b"\\$") {
            self.push_literal(file, at..at + offset);
            at += offset;
            at += self.push_special(file, at..range.end, lookup);
        }
        self.push_literal(file, at..range.end);
    }

    /// Reads the escape or the variable that `range` starts with, and returns its length.
    fn push_special(&mut self, file: &[u8], range: Range<usize>, lookup: Lookup) -> usize {
        let start = range.start;
        let rest = &file[range];
        if let [b'\\', escaped @ (b'\\' | b'"' | b'$'), ..] = rest {
            self.push(
                &char::from(*escaped).to_string(),
                start..start + 2,
                Kind::Escape,
            );
            return 2;
        }
        let Some(expansion) = Expansion::parse(rest) else {
            self.push_literal(file, start..start + 1);
            return 1;
        };
        let in_file = start..start + expansion.length;
        let known = lookup(expansion.name)
            .filter(|value| self.text.len() + value.len() <= LONGEST_EXPANSION);
        match (known, expansion.default) {
            (Some(value), default) if !value.is_empty() || default.is_none() => {
                self.push(&value, in_file, Kind::Expansion);
            }
            (_, Some(default)) => {
                self.expand(file, start + default.start..start + default.end, lookup)
            }
            // The `$word` of a password names no variable.
            _ if !rest.starts_with(b"${") => self.push_literal(file, in_file),
            _ => {}
        }
        expansion.length
    }

    fn push_literal(&mut self, file: &[u8], range: Range<usize>) {
        let mut at = range.start;
        for chunk in file[range].utf8_chunks() {
            let valid = chunk.valid();
            let invalid = chunk.invalid();
            self.push(valid, at..at + valid.len(), Kind::Literal);
            at += valid.len();
            if !invalid.is_empty() {
                self.push("\u{fffd}", at..at + invalid.len(), Kind::Escape);
            }
            at += invalid.len();
        }
    }

    fn push(&mut self, text: &str, in_file: Range<usize>, kind: Kind) {
        if !text.is_empty() {
            let in_text = self.text.len()..self.text.len() + text.len();
            self.pieces.push(Piece {
                in_text,
                in_file,
                kind,
            });
            self.text += text;
        }
    }

    /// Whether all of this part of the text comes from one other variable.
    pub fn is_borrowed(&self, range: &Range<usize>) -> bool {
        self.pieces.iter().any(|piece| {
            let holds_it = piece.in_text.start <= range.start && range.end <= piece.in_text.end;
            holds_it && piece.kind == Kind::Expansion
        })
    }

    /// The change to the file that puts `new` in place of a part of the text, and keeps the rest as
    /// it is written. `None` if the new text would need other quotes.
    pub fn splice(&self, range: Range<usize>, new: &str) -> Option<Splice> {
        let first = self
            .pieces
            .iter()
            .find(|piece| !range.is_empty() && range.start < piece.in_text.end)
            .or_else(|| {
                self.pieces
                    .iter()
                    .find(|piece| range.start <= piece.in_text.end)
            })?;
        let last = self
            .pieces
            .iter()
            .find(|piece| !range.is_empty() && range.end <= piece.in_text.end)
            .unwrap_or(first);

        // Only a literal piece can be cut. Any other is written out whole.
        let (start, before) = match first.kind {
            Kind::Literal => (first.in_file.start + range.start - first.in_text.start, ""),
            _ => (
                first.in_file.start,
                &self.text[first.in_text.start..range.start],
            ),
        };
        let (end, after) = match last.kind {
            Kind::Literal => (last.in_file.start + range.end - last.in_text.start, ""),
            _ => (last.in_file.end, &self.text[range.end..last.in_text.end]),
        };
        let replacement = [before, new, after].concat();
        // Between pieces that do not touch lies the brace of a default, which must not be cut.
        let between = self
            .pieces
            .iter()
            .filter(|piece| piece.in_file.end > start && piece.in_file.start < end);
        let between: Vec<&Piece> = between.collect();
        let is_unbroken = between
            .windows(2)
            .all(|pair| pair[0].in_file.end == pair[1].in_file.start);
        (is_unbroken && super::quoting::is_plain(&replacement))
            .then(|| (start..end, replacement.into()))
    }
}

/// A `$NAME`, `${NAME}` or `${NAME:-default}`.
struct Expansion<'a> {
    name: &'a str,
    /// Where the default stands, counted from the `$`.
    default: Option<Range<usize>>,
    length: usize,
}

impl<'a> Expansion<'a> {
    /// Longer ones are taken as text, which also bounds how deeply defaults nest.
    const LONGEST: usize = 1024;

    fn parse(text: &'a [u8]) -> Option<Self> {
        let text = &text[..text.len().min(Self::LONGEST)];
        let is_braced = text.starts_with(b"${");
        let start = if is_braced { 2 } else { 1 };
        let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
        let end = start + text[start..].iter().take_while(is_in_name).count();
        let name = text[start..end].to_str().ok()?;
        if name.is_empty() || text[0] != b'$' {
            return None;
        }
        if !is_braced {
            return Some(Self {
                name,
                default: None,
                length: end,
            });
        }

        let close = closing_brace(text)?;
        let default = match &text[end..close] {
            [] | [b':', b'?', ..] | [b'?', ..] => None,
            [b':', b'-', ..] => Some(end + 2..close),
            [b'-', ..] => Some(end + 1..close),
            _ => return None,
        };
        Some(Self {
            name,
            default,
            length: close + 1,
        })
    }
}

fn closing_brace(text: &[u8]) -> Option<usize> {
    let mut depth = 0;
    text.iter().position(|byte| {
        depth += i32::from(*byte == b'{') - i32::from(*byte == b'}');
        *byte == b'}' && depth == 0
    })
}
