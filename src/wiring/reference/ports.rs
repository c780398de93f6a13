//! Ports on this machine: alone in a variable, or after a host in any URL or list of origins.

use std::ops::Range;

use super::{Group, Reference, Scope, Spelling};
use crate::wiring::spellings::Part;
use crate::wiring::thing::{Server, Thing, is_this_machine};
use crate::wiring::variable::VariableName;

pub fn find(variable: &str, value: &str, scope: &Scope) -> Vec<Reference> {
    let ranges = if value.bytes().all(|byte| byte.is_ascii_digit()) {
        Vec::from_iter(holds_a_local_port(variable, scope).then_some(0..value.len()))
    } else {
        after_local_hosts(value)
    };
    let reference_at = |range: Range<usize>| {
        let port = value[range.clone()].parse().ok()?;
        Some(Reference::new(Thing::Port(port), range, Spelling::Number))
    };
    ranges.into_iter().filter_map(reference_at).collect()
}

/// `API_PORT` does, unless `API_HOST` names another machine. `HOST` beside `PORT` is often the
/// application's public name, and so does not count.
fn holds_a_local_port(variable: &str, scope: &Scope) -> bool {
    let Some(name) = VariableName::parse(variable).filter(|name| name.part == Part::Port) else {
        return false;
    };
    if name.is_bare() {
        return true;
    }
    let host = Group::around(variable, scope).value(Part::Host, scope);
    let host = host
        .as_deref()
        .map(|host| host.rsplit("://").next().unwrap_or(host));
    Server::new(host, None).host.is_none()
}

/// The digits of each `HOST:PORT` whose host is this machine, also where it is percent-encoded.
fn after_local_hosts(text: &str) -> Vec<Range<usize>> {
    let colons = [":", "%3A", "%3a"]
        .into_iter()
        .flat_map(|colon| text.match_indices(colon));
    let mut ranges = Vec::new();
    for (at, colon) in colons {
        let start = at + colon.len();
        let after = text[start..].trim_start_matches(|c: char| c.is_ascii_digit());
        let end = text.len() - after.len();
        let goes_on = after.starts_with(|c: char| c.is_ascii_alphanumeric() || "@_".contains(c));
        // Go and Puma write `:3000` for all of this machine's addresses.
        let is_bare = at == 0 && after.is_empty();
        if end > start && !goes_on && (is_bare || is_this_machine(host_before(&text[..at]))) {
            ranges.push(start..end);
        }
    }
    ranges.sort_by_key(|range| range.start);
    ranges
}

/// The host's name or address with which `text` ends.
fn host_before(text: &str) -> &str {
    if text.ends_with(']') {
        return &text[text.rfind('[').unwrap_or(0)..];
    }
    let before = text.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "._-".contains(c));
    let host = &text[before.len()..];
    // After an encoded slash, the first two characters belong to that.
    match before.ends_with('%') {
        true => host.get(2..).unwrap_or_default(),
        false => host,
    }
}
