//! Replaces the placeholders in a Flux file's text, before it is parsed.

use std::collections::HashMap;

use super::{definition::Place, fields::Result};
use crate::{Config, Value, limits};

pub(super) struct Substitution {
    /// This is `None` without `--filter`.
    pub(super) properties: Option<HashMap<String, String>>,
    pub(super) uses_environment: bool,
}

impl Substitution {
    /// A placeholder with no value stays as it is, as in Storm, and gets a warning.
    pub(super) fn apply(&self, file: &str, text: &str) -> Result<String> {
        let mut result = String::new();
        for (line, number) in text.split_inclusive('\n').zip(1..) {
            let mut rest = line;
            while let Some((before, after)) = rest.split_once("${")
                && let Some((key, after)) = after.split_once('}')
            {
                result.push_str(before);
                match self.value(key) {
                    Ok(value) => result.push_str(&value),
                    Err(why) => {
                        let placeholder = format!("${{{key}}}");
                        if !line.trim_start().starts_with('#') {
                            tracing::warn!(
                                "{file}:{number}: {placeholder:?} stays as it is: {why}"
                            );
                        }
                        result.push_str(&placeholder);
                    }
                }
                if result.len() > limits::CONFIG_BYTES {
                    let cause =
                        format!("the values take the file past {} bytes", limits::CONFIG_BYTES);
                    return Err(Place(format!("{file}:{number}")).refuse(cause));
                }
                rest = after;
            }
            result.push_str(rest);
        }
        Ok(result)
    }

    /// Returns the value of a placeholder, or why it has none.
    fn value(&self, key: &str) -> std::result::Result<String, &'static str> {
        if let Some(value) = self.properties.as_ref().and_then(|properties| properties.get(key)) {
            return Ok(value.clone());
        }
        match (key.strip_prefix("ENV-"), &self.properties) {
            (Some(_), _) if !self.uses_environment => Err("--env-filter was not given"),
            (Some(name), _) => std::env::var(name).map_err(|_| "the variable is not set"),
            (None, None) => Err("--filter was not given"),
            (None, Some(properties)) => {
                list_item(properties, key).ok_or("there is no such property")
            }
        }
    }
}

/// Finds `key[index]` in a property such as `key=["a", "b"]`.
fn list_item(properties: &HashMap<String, String>, placeholder: &str) -> Option<String> {
    let (key, index) = placeholder.strip_suffix(']')?.rsplit_once('[')?;
    let config = Config::new().assign(&format!("list={}", properties.get(key)?)).ok()?;
    let Value::List(items) = config.value("list")? else { return None };
    match items.get(index.parse::<usize>().ok()?)? {
        Value::Text(item) => Some(item.clone()),
        _ => None,
    }
}
