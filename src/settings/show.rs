//! The settings in force, each with the files that it comes from.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Layer, Settings, hooks};
use crate::text::{mask_passwords, mask_variable};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Setting {
    pub key: String,
    pub value: Value,
    /// Empty for a default.
    pub origins: Vec<PathBuf>,
}

impl Settings {
    pub fn show(&self) -> Vec<Setting> {
        let mut shown = Vec::new();
        // A list adds up over its files; anything else comes from the last file that sets it.
        let mut add = |key: String, value: Value, sets: &dyn Fn(&Layer) -> bool| {
            let mut origins: Vec<_> = self
                .layers
                .iter()
                .filter(|layer| sets(layer))
                .map(|layer| layer.path.clone())
                .collect();
            if !value.is_array() {
                origins.drain(..origins.len().saturating_sub(1));
            }
            shown.push(Setting {
                key,
                value,
                origins,
            });
        };

        for (key, value) in json!(self.worktree).as_object().into_iter().flatten() {
            let value = if key == "baseRef" && value.is_null() {
                json!("fresh")
            } else {
                value.clone()
            };
            add(format!("worktree.{key}"), value, &|layer| {
                is_set(&json!(layer.file.worktree)[key])
            });
        }
        for (event, in_force) in self
            .events()
            .into_iter()
            .filter(|(_, hooks)| !hooks.is_empty())
        {
            let commands: Vec<_> = in_force
                .iter()
                .map(|hook| mask_passwords(&hook.to_string()))
                .collect();
            add(format!("hooks.{event}"), json!(commands), &|layer| {
                let list = serde_json::from_value(json!(layer.file.hooks)[event].take())
                    .unwrap_or_default();
                hooks::resolve(&list, layer.origin)
                    .is_ok_and(|own| own.iter().any(|hook| in_force.contains(hook)))
            });
        }
        for (name, value) in self.env.iter().chain(&self.env_templates) {
            let sets = |layer: &Layer| !layer.origin.imported && layer.file.env.contains_key(name);
            add(
                format!("env.{name}"),
                json!(mask_variable(name, value)),
                &sets,
            );
        }
        for (file, variables) in &self.file_variables {
            for (name, value) in variables {
                let sets = |layer: &Layer| {
                    let mut tables = layer.file.files.iter();
                    tables.any(|(key, table)| {
                        key.trim().ends_with(&*file.to_string_lossy()) && table.contains_key(name)
                    })
                };
                add(
                    format!("files.{file:?}.{name}"),
                    json!(mask_variable(name, value)),
                    &sets,
                );
            }
        }
        for (name, resource) in &self.resources {
            add(
                format!("resources.{name}"),
                masked(without_unset(json!(resource))),
                &|layer| layer.file.resources.contains_key(name),
            );
        }
        shown
    }
}

fn is_set(value: &Value) -> bool {
    !(value.is_null() || *value == json!([]) || *value == json!({}))
}

/// Settings as somebody would write them: without the keys that are not set.
pub(super) fn without_unset(mut value: Value) -> Value {
    if let Some(fields) = value.as_object_mut() {
        for field in fields.values_mut() {
            *field = without_unset(field.take());
        }
        // An empty `args` is set: it means "no shell".
        fields.retain(|key, field| is_set(field) || (key == "args" && field.is_array()));
    } else if let Some(items) = value.as_array_mut() {
        for item in items {
            *item = without_unset(item.take());
        }
    }
    value
}

fn masked(mut value: Value) -> Value {
    match &mut value {
        Value::String(text) => *text = mask_passwords(text),
        Value::Object(fields) => {
            for field in fields.values_mut() {
                *field = masked(field.take());
            }
        }
        _ => {}
    }
    value
}
