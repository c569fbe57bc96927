//! The tuple that components in other languages take and emit.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Value, value::RawValue};

use crate::{Key, KeyPart, Tuple, limits, tuple::TupleError};

/// Follows each name. A name has no control characters.
const AFTER_NAME: char = '\n';
/// Stands between the names and the values in a lane.
const BEFORE_VALUES: char = '\0';

/// JSON values with named fields. Its stream type is `JsonTuple<'static>`.
///
/// The values travel as text, so they reach the next child exactly as they were written, and are
/// parsed only when they are asked for.
///
/// ```
/// use eyewall_runtime::shell::JsonTuple;
///
/// let tuple = JsonTuple::new(["word", "count"], ("storm", 3))?;
/// assert_eq!(tuple.get::<u64>("count")?, 3);
/// assert_eq!(tuple.values::<(String, u64)>()?, ("storm".into(), 3));
/// assert!(tuple.fields().eq(["word", "count"]));
/// # Ok::<(), eyewall_runtime::BoxError>(())
/// ```
#[derive(Clone)]
pub struct JsonTuple<'a> {
    /// As `join_names` gives them.
    pub(super) names: Cow<'a, str>,
    /// A JSON array.
    pub(super) values: Cow<'a, str>,
}

/// A [`JsonTuple`] cannot be made, or does not hold what was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct JsonError(String);

impl JsonTuple<'static> {
    /// Makes a tuple. `values` is anything that serializes as an array with one value for each field,
    /// such as `("storm", 3)` or `["storm"]`.
    ///
    /// # Errors
    ///
    /// If `values` is no such array, or a field's name is invalid.
    pub fn new(
        fields: impl IntoIterator<Item: AsRef<str>>,
        values: impl Serialize,
    ) -> Result<Self, JsonError> {
        let fields = Vec::from_iter(fields);
        if let Some(name) = fields.iter().map(AsRef::as_ref).find(|name| !limits::is_name(name)) {
            let rule = format!("use 1 to {} bytes and no control characters", limits::NAME_BYTES);
            return Err(JsonError(format!("{name:?} cannot name a field: {rule}")));
        }
        let values = serde_json::to_string(&values)
            .map_err(|error| JsonError(format!("the values cannot be JSON: {error}")))?;
        let tuple = Self { names: join_names(&fields).into(), values: values.into() };
        if count_values(&tuple.values) != Some(fields.len()) {
            let fields = Vec::from_iter(tuple.fields());
            return Err(JsonError(format!(
                "expected an array with a value for each of {fields:?}"
            )));
        }
        Ok(tuple)
    }
}

impl JsonTuple<'_> {
    /// Returns the names of its fields. It has none if it comes from a child whose stream was
    /// [declared](crate::Declarer::output_fields) without any.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.names.split_terminator(AFTER_NAME)
    }

    /// Parses one field's value. For text ask for a `String`, since a `&str` cannot undo escapes.
    ///
    /// # Errors
    ///
    /// If there is no such field, or its value is not a `T`.
    pub fn get<'t, T: Deserialize<'t>>(&'t self, field: &str) -> Result<T, JsonError> {
        serde_json::from_str(self.raw(field)?)
            .map_err(|error| JsonError(format!("cannot read the field {field:?}: {error}")))
    }

    /// Parses the value at a position, from 0. A tuple without field names has these too.
    ///
    /// # Errors
    ///
    /// If it has too few values, or that one is not a `T`.
    pub fn get_at<'t, T: Deserialize<'t>>(&'t self, index: usize) -> Result<T, JsonError> {
        let value = self.raw_at(index).and_then(serde_json::from_str);
        value.map_err(|error| JsonError(format!("cannot read the value {index}: {error}")))
    }

    /// Parses all its values, as a Rust tuple, a struct whose fields are in the same order, or a `Vec`.
    ///
    /// # Errors
    ///
    /// If they are not a `T`.
    pub fn values<'t, T: Deserialize<'t>>(&'t self) -> Result<T, JsonError> {
        serde_json::from_str(&self.values)
            .map_err(|error| JsonError(format!("cannot read the tuple's values: {error}")))
    }

    /// Returns the key of these fields, for a fields grouping. Equal values have equal keys, however
    /// their JSON is spelled. Strings and integers have the keys that [`Key::of`] gives them.
    ///
    /// # Panics
    ///
    /// If it has no such field. In a grouping, that fails the task that emits the tuple.
    pub fn key(&self, fields: impl IntoIterator<Item: AsRef<str>>) -> Key {
        let mut key = Key::of(NoParts);
        for field in fields {
            let json = self.raw(field.as_ref()).unwrap_or_else(|error| panic!("{error}"));
            key = add_json(json, key);
        }
        key
    }

    fn raw(&self, field: &str) -> Result<&str, JsonError> {
        let Some(index) = self.fields().position(|name| name == field) else {
            let fields = Vec::from_iter(self.fields());
            return Err(JsonError(format!("the tuple has no field {field:?}, only {fields:?}")));
        };
        let value = self.raw_at(index);
        value.map_err(|error| JsonError(format!("cannot find the field {field:?}: {error}")))
    }

    fn raw_at(&self, index: usize) -> serde_json::Result<&str> {
        serde_json::Deserializer::from_str(&self.values).deserialize_seq(Nth(index))
    }
}

/// Returns the form in which a tuple holds the names of its fields.
pub(super) fn join_names(names: &[impl AsRef<str>]) -> String {
    let mut joined = String::new();
    for name in names {
        joined.push_str(name.as_ref());
        joined.push(AFTER_NAME);
    }
    joined
}

/// Returns the length of a JSON array, or `None` if this is not one. It allocates nothing.
pub(super) fn count_values(json: &str) -> Option<usize> {
    serde_json::from_str::<Vec<de::IgnoredAny>>(json).ok().map(|values| values.len())
}

/// Finds the text of one value of an array.
struct Nth(usize);

impl<'de> de::Visitor<'de> for Nth {
    type Value = &'de str;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "over {} values", self.0)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut values: A) -> Result<&'de str, A::Error> {
        let mut found = None;
        let mut count = 0;
        while let Some(value) = values.next_element::<&RawValue>()? {
            if count == self.0 {
                found = Some(value.get());
            }
            count += 1;
        }
        found.ok_or_else(|| de::Error::invalid_length(count, &self))
    }
}

/// Gives the key that parts are added to.
struct NoParts;

impl KeyPart for NoParts {
    fn add_to(&self, key: Key) -> Key {
        key
    }
}

fn add_json(json: &str, key: Key) -> Key {
    if let Ok(text) = serde_json::from_str::<&str>(json) {
        return text.add_to(key);
    }
    match serde_json::from_str(json) {
        Ok(value) => add_value(&value, key),
        // It is nested too deeply or has half a surrogate pair, so only its spelling is known.
        Err(_) => json.add_to(key),
    }
}

fn add_value(value: &Value, key: Key) -> Key {
    match value {
        Value::Null => None::<bool>.add_to(key),
        Value::Bool(flag) => flag.add_to(key),
        Value::String(text) => text.add_to(key),
        Value::Number(number) => match (number.as_i128(), number.as_f64().unwrap_or_default()) {
            (Some(whole), _) => whole.add_to(key),
            // Python writes 1.0 where JavaScript writes 1.
            (None, real) if real.fract() == 0.0 => (real as i128).add_to(key),
            (None, real) => real.to_bits().add_to(key),
        },
        Value::Array(items) => {
            items.iter().fold(items.len().add_to(key), |key, item| add_value(item, key))
        }
        Value::Object(fields) => {
            // Another crate of the program may have made maps keep their order.
            let mut fields = Vec::from_iter(fields);
            fields.sort_unstable_by_key(|(name, _)| *name);
            fields.iter().fold(key, |key, (name, value)| add_value(value, name.add_to(key)))
        }
    }
}

impl Tuple for JsonTuple<'static> {
    type View<'a> = JsonTuple<'a>;

    fn schema() -> String {
        "JsonTuple".into()
    }

    fn size(tuple: &JsonTuple<'_>) -> usize {
        tuple.names.len() + 1 + tuple.values.len()
    }

    fn write(tuple: &JsonTuple<'_>, bytes: &mut [u8]) -> Result<(), TupleError> {
        let (names, rest) = bytes.split_at_mut(tuple.names.len());
        names.copy_from_slice(tuple.names.as_bytes());
        rest[0] = BEFORE_VALUES as u8;
        rest[1..].copy_from_slice(tuple.values.as_bytes());
        Ok(())
    }

    fn read(bytes: &[u8]) -> Result<JsonTuple<'_>, TupleError> {
        let parts = str::from_utf8(bytes).ok().and_then(|text| text.split_once(BEFORE_VALUES));
        let (names, values) = parts.ok_or_else(|| TupleError::new("it is not a JSON tuple"))?;
        Ok(JsonTuple { names: names.into(), values: values.into() })
    }
}

impl fmt::Debug for JsonTuple<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JsonTuple")
            .field("fields", &Vec::from_iter(self.fields()))
            .field("values", &format_args!("{}", self.values))
            .finish()
    }
}

#[test]
fn equal_values_have_one_key_however_they_are_spelled() {
    let key = |json: &str| {
        JsonTuple { names: "a\nb\n".into(), values: format!("[0, {json}]").into() }.key(["b"])
    };
    assert_eq!([key(r#""zoë""#), key(r#""zo\u00eb""#)], [Key::of("zoë"); 2]);
    assert_eq!([key("-7"), key("-7.0"), key("-70e-1")], [Key::of(-7); 3]);
    assert_eq!(key(r#"{"x": [1, null], "y": 0.5}"#), key(r#"{"y":5e-1,"x":[1.0,null]}"#));
    assert_ne!(key("[1, 2]"), key("[2, 1]"));
    let pair = JsonTuple::new(["region", "id"], ("eu", 7)).unwrap();
    assert_eq!(pair.key(["region", "id"]), Key::of(("eu", 7)));
}

#[test]
fn a_mistake_names_the_field() {
    let refusal = |made: Result<JsonTuple<'_>, JsonError>| made.unwrap_err().to_string();
    assert!(refusal(JsonTuple::new(["a", "b"], [1])).contains(r#"each of ["a", "b"]"#));
    assert!(refusal(JsonTuple::new(["a"], "text")).contains("expected an array"));
    assert!(refusal(JsonTuple::new(["a\n"], [1])).contains("cannot name a field"));
    let tuple = JsonTuple::new(["a"], [1]).unwrap();
    assert_eq!(tuple.get_at(0), Ok(1));
    assert!(tuple.get_at::<u8>(1).unwrap_err().to_string().contains("the value 1"));
    let missing = tuple.get::<u8>("b").unwrap_err().to_string();
    assert_eq!(missing, r#"the tuple has no field "b", only ["a"]"#);
    assert!(tuple.get::<String>("a").unwrap_err().to_string().contains(r#"the field "a""#));
}
