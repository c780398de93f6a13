//! The `key: value` entries of a configuration file, and the blocks that hold them. This is no
//! parser: it follows braces or indentation, which is enough for how such files are written.

use std::ops::Range;

pub struct Outline<'a> {
    text: &'a str,
    pub entries: Vec<Entry<'a>>,
}

pub struct Entry<'a> {
    /// Without quotes.
    pub key: &'a str,
    /// Where its value stands in the file. Empty for one that opens a block.
    pub value: Range<usize>,
    /// The entry that opens its block.
    pub parent: Option<usize>,
}

impl<'a> Outline<'a> {
    /// For YAML and its like.
    pub fn by_indentation(text: &'a str) -> Self {
        let mut entries = Vec::new();
        let mut open: Vec<(usize, usize)> = Vec::new();
        for (start, line) in lines(text) {
            let content = line.trim_start();
            if content.is_empty() || content.starts_with('#') || content.starts_with("<%") {
                continue;
            }
            let indent = line.len() - content.len();
            while open.last().is_some_and(|(outer, _)| *outer >= indent) {
                open.pop();
            }
            let without_comment = content.split(" #").next().unwrap_or_default();
            let length = without_comment.trim_end().trim_end_matches(',').len();
            let parent = open.last().map(|(_, entry)| *entry);
            open.push((indent, entries.len()));
            entries.push(entry(text, start + indent..start + indent + length, parent));
        }
        Self { text, entries }
    }

    /// For Python and JavaScript.
    pub fn by_braces(text: &'a str) -> Self {
        let bytes = text.as_bytes();
        let mut entries = Vec::new();
        // Each open block's entry, and how many round and square brackets were open before it.
        let mut open: Vec<(usize, usize)> = Vec::new();
        let mut brackets = 0_usize;
        let mut start = 0;
        let mut at = 0;
        while let Some(byte) = bytes.get(at) {
            let is_comment = *byte == b'#' || bytes[at..].starts_with(b"//");
            let ends_entry = matches!(byte, b'{' | b'}')
                || (brackets == 0 && (is_comment || matches!(byte, b',' | b'\n')));
            if ends_entry {
                entries.push(entry(text, start..at, open.last().map(|(entry, _)| *entry)));
            }
            match byte {
                b'{' => open.push((entries.len() - 1, std::mem::take(&mut brackets))),
                b'}' => brackets = open.pop().map_or(0, |(_, outer)| outer),
                b'(' | b'[' => brackets += 1,
                b')' | b']' => brackets = brackets.saturating_sub(1),
                b'"' | b'\'' | b'`' => at += string_length(&bytes[at..]) - 1,
                _ if is_comment => at += text[at..].find('\n').unwrap_or(bytes.len() - at) - 1,
                _ => {}
            }
            at += 1;
            if ends_entry {
                start = at;
            }
        }
        Self { text, entries }
    }

    pub fn value_of(&self, entry: &Entry) -> &'a str {
        &self.text[entry.value.clone()]
    }

    /// The entries that open the blocks around this one, the nearest first.
    pub fn ancestors(&self, entry: &Entry) -> impl Iterator<Item = &Entry<'a>> {
        let outer = |at: Option<usize>| at.map(|at| &self.entries[at]);
        std::iter::successors(outer(entry.parent), move |entry| outer(entry.parent))
    }

    /// The entries beside this one, then those that its block inherits by `<<: *anchor`, then those
    /// beside its block.
    pub fn neighbours(&self, entry: &Entry) -> Vec<&Entry<'a>> {
        let mut neighbours = self.children_of(entry.parent);
        let mut at = 0;
        // The bound ends a cycle of anchors.
        while at < neighbours.len().min(self.entries.len()) {
            let anchor = self.value_of(neighbours[at]).strip_prefix('*');
            if let ("<<", Some(anchor)) = (neighbours[at].key, anchor) {
                let is_anchored =
                    |other: &Entry| self.value_of(other).strip_prefix('&') == Some(anchor);
                let anchored = self.entries.iter().position(is_anchored);
                neighbours.extend(
                    anchored
                        .map(|block| self.children_of(Some(block)))
                        .unwrap_or_default(),
                );
            }
            at += 1;
        }
        let outer_block = self.ancestors(entry).next().and_then(|block| block.parent);
        if outer_block.is_some() {
            neighbours.extend(self.children_of(outer_block));
        }
        neighbours
    }

    fn children_of(&self, parent: Option<usize>) -> Vec<&Entry<'a>> {
        self.entries
            .iter()
            .filter(|entry| entry.parent == parent)
            .collect()
    }
}

/// Each line without its end, and where it starts.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut start = 0;
    text.split_inclusive('\n').map(move |line| {
        start += line.len();
        (start - line.len(), line.trim_end_matches(['\r', '\n']))
    })
}

/// The length of the string that `text` starts with. One that is not closed on its line is no string.
fn string_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(byte) = text.get(at).filter(|byte| **byte != b'\n') {
        if *byte == text[0] {
            return at + 1;
        }
        at += if *byte == b'\\' { 2 } else { 1 };
    }
    1
}

fn entry(text: &str, range: Range<usize>, parent: Option<usize>) -> Entry<'_> {
    let written = &text[range.clone()];
    let (key, value) = written.split_once([':', '=']).unwrap_or((written, ""));
    let start = range.end - value.trim_start().len();
    Entry {
        key: key.trim().trim_matches(['"', '\'']),
        value: start..start + value.trim().len(),
        parent,
    }
}
