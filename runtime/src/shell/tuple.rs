//! The tuple that components in other languages take and emit.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;

use crate::{Tuple, limits, tuple::TupleError};

/// Follows each name. A name has no control characters.
const AFTER_NAME: char = '\n';
/// Stands between the names and the values in a lane.
const BEFORE_VALUES: char = '\0';

/// JSON values with named fields. Its stream type is `JsonTuple<'static>`.
///
/// The values travel as text, so they reach the next child exactly as they were written, and are
/// parsed only when they are asked for. To keep or compare a tuple, take its [values](Self::values).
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
    /// A `serde_json::Value` takes a value of any type.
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

    pub(super) fn raw(&self, field: &str) -> Result<&str, JsonError> {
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

#[test]
fn a_missing_field_has_no_key() {
    let missing = JsonTuple::new(["a"], [1]).unwrap().key(["a", "b"]).unwrap_err();
    assert_eq!(missing.to_string(), r#"the tuple has no field "b", only ["a"]"#);
    for damaged in [&b"a\n\0[]"[..], b"a\n\0[1", b"a\n\0", b"\0"] {
        assert!(JsonTuple::read(damaged).unwrap().key(["a"]).is_err());
    }
}

/// Saved state may hold tuples, so this must never change.
#[test]
fn a_tuple_keeps_its_encoding() {
    let tuple = JsonTuple::new(["word", "count"], ("storm", 3)).unwrap();
    let mut bytes = vec![0; JsonTuple::size(&tuple)];
    JsonTuple::write(&tuple, &mut bytes).unwrap();
    assert_eq!(bytes, b"word\ncount\n\0[\"storm\",3]");
}
