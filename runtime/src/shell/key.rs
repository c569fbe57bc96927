//! The key of a JSON tuple's fields, and the grouping by it.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{from_str, value::RawValue};

use super::tuple::{JsonError, JsonTuple};
use crate::{Grouping, Key, KeyPart, routing::Rule};

/// Arrays and objects inside this many others are keyed by their spelling, which bounds the stack.
const MAX_DEPTH: usize = 32;

impl Grouping<JsonTuple<'static>> {
    /// Sends tuples with equal values in these fields to the same task, by their
    /// [key](JsonTuple::key). A tuple that lacks one of the fields fails the task that emits it.
    pub fn json_fields(fields: impl IntoIterator<Item: Into<String>>) -> Self {
        let fields: Vec<String> = fields.into_iter().map(Into::into).collect();
        Self(Rule::TryFields(Arc::new(move |tuple| Ok(tuple.key(&fields)?))))
    }
}

impl JsonTuple<'_> {
    /// Returns the key of these fields, which [`Grouping::json_fields`] groups by. Equal values have
    /// equal keys, however their JSON is spelled, except for text with half a surrogate pair and for
    /// what is nested over 32 deep. Strings and integers have the keys that [`Key::of`] gives them.
    ///
    /// # Errors
    ///
    /// If it lacks one of the fields.
    pub fn key(&self, fields: impl IntoIterator<Item: AsRef<str>>) -> Result<Key, JsonError> {
        let mut key = Key::of(NoParts);
        for field in fields {
            key = add_json(self.raw(field.as_ref())?, 0, key);
        }
        Ok(key)
    }
}

/// Gives the key that parts are added to.
struct NoParts;

impl KeyPart for NoParts {
    fn add_to(&self, key: Key) -> Key {
        key
    }
}

/// Adds a value that is inside `depth` arrays and objects. It does not go through `serde_json::Value`,
/// whose numbers and order of keys depend on the features that other crates of the program turn on.
fn add_json(json: &str, depth: usize, key: Key) -> Key {
    let add_inner = |key, inner: &RawValue| add_json(inner.get(), depth + 1, key);
    let added = match json.as_bytes().first() {
        Some(b'n') => Some(None::<bool>.add_to(key)),
        Some(b't' | b'f') => Some((json == "true").add_to(key)),
        Some(b'"') => match from_str::<&str>(json) {
            Ok(text) => Some(text.add_to(key)),
            Err(_) => from_str::<String>(json).ok().map(|text| text.add_to(key)),
        },
        Some(b'[' | b'{') if depth == MAX_DEPTH => None,
        Some(b'[') => from_str::<Vec<&RawValue>>(json)
            .ok()
            .map(|items| items.iter().copied().fold(items.len().add_to(key), add_inner)),
        Some(b'{') => from_str::<BTreeMap<String, &RawValue>>(json).ok().map(|fields| {
            let key = fields.len().add_to(key);
            fields.iter().fold(key, |key, (name, value)| add_inner(name.add_to(key), value))
        }),
        _ => add_number(json, key),
    };
    // It is nested too deeply or has half a surrogate pair, so only its spelling is known.
    added.unwrap_or_else(|| json.add_to(key))
}

fn add_number(json: &str, key: Key) -> Option<Key> {
    if let Ok(whole) = json.parse::<i128>() {
        return Some(whole.add_to(key));
    }
    let real: f64 = json.parse().ok()?;
    // Python writes 1.0 where JavaScript writes 1.
    let is_whole = real.fract() == 0.0 && real.abs() < i128::MAX as f64;
    Some(if is_whole { (real as i128).add_to(key) } else { real.to_bits().add_to(key) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(json: &str) -> Key {
        let tuple = JsonTuple { names: "a\nb\n".into(), values: format!("[0, {json}]").into() };
        tuple.key(["b"]).unwrap()
    }

    #[test]
    fn equal_values_have_one_key_however_they_are_spelled() {
        assert_eq!([key(r#""zoë""#), key(r#""zo\u00eb""#)], [Key::of("zoë"); 2]);
        assert_eq!([key("-7"), key("-7.0"), key("-70e-1")], [Key::of(-7); 3]);
        assert_eq!(key(r#"{"x": [1, null], "y": 0.5}"#), key(r#"{"y":5e-1,"x":[1.0,null]}"#));
        let pair = JsonTuple::new(["region", "id"], ("eu", 7)).unwrap();
        assert_eq!(pair.key(["region", "id"]), Ok(Key::of(("eu", 7))));
    }

    #[test]
    fn different_values_have_different_keys() {
        assert_ne!(key("[1, 2]"), key("[2, 1]"));
        assert_ne!(key(r#"[{"a": 1}, {}]"#), key(r#"[{}, {"a": 1}]"#));
        assert_ne!(key("1e300"), key("2e300"));
        assert_ne!(key("18446744073709551617"), key("18446744073709551616"));
        let nested = |leaf| format!("{}{leaf}{}", "[".repeat(100_000), "]".repeat(100_000));
        assert_ne!(key(&nested(1)), key(&nested(2)));
    }

    /// Saved state belongs to the task of its key, so these must never change.
    #[test]
    fn each_kind_of_value_keeps_its_task() {
        let values = ["null", "true", "0.5", "1e300", r#"[1, "a"]"#, r#"{"a": 1}"#];
        let tasks = values.map(|json| key(json).task_index(1_000_000));
        assert_eq!(tasks, [84910, 361105, 838516, 389880, 889961, 778477]);
    }
}
