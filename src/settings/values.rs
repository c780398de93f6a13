//! Plain values that several parts of the settings take.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A variable's value. Whole numbers and booleans count as their text. `3.10` would lose its zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected text in quotes, a whole number or a boolean"
)]
pub enum Scalar {
    Text(String),
    Number(i64),
    Flag(bool),
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Flag(flag) => flag.fmt(f),
        }
    }
}

pub(super) fn timeout_from(seconds: f64) -> Result<Duration, String> {
    if seconds > 0.0 && seconds < 1e9 {
        Ok(Duration::from_secs_f64(seconds))
    } else {
        Err(format!(
            "the timeout {seconds} is not a positive number of seconds"
        ))
    }
}
