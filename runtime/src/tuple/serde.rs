//! Any serde type as a tuple.

use std::{io, marker::PhantomData};

use rmp_serde::decode;
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{Tuple, TupleError, type_name::short_name};

/// Any serde type as a tuple. A bolt receives a `T` of its own, which may allocate.
///
/// It travels as MessagePack with named fields, so flattened and untagged types work too. A value
/// that nests more than 128 lists, maps, structs and variants is refused when it is read.
///
/// ```
/// use std::collections::BTreeMap;
///
/// use eyewall_runtime::{Bolt, Output, Result, tuple::Serde};
///
/// struct Keys;
///
/// impl Bolt for Keys {
///     type In = Serde<BTreeMap<String, u64>>;
///     type Out = str;
///
///     fn execute(&mut self, map: BTreeMap<String, u64>, out: &mut Output<str>) -> Result {
///         map.keys().for_each(|key| out.emit(key));
///         Ok(())
///     }
/// }
/// ```
#[derive(Debug)]
pub struct Serde<T>(PhantomData<T>);

/// Deeper values are refused rather than left to overflow the stack.
const MAX_DEPTH: usize = 128;

struct Measure(usize);

impl io::Write for Measure {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<T: Serialize + DeserializeOwned + 'static> Tuple for Serde<T> {
    type View<'a> = T;

    fn schema() -> String {
        format!("Serde<{}>", short_name::<T>())
    }

    fn size(value: &T) -> usize {
        let mut measure = Measure(0);
        // `write` meets the same error and reports it.
        let _ = rmp_serde::encode::write_named(&mut measure, value);
        measure.0
    }

    fn write(value: &T, mut bytes: &mut [u8]) -> Result<(), TupleError> {
        rmp_serde::encode::write_named(&mut bytes, value)
            .map_err(|error| TupleError::new(error.to_string()))
    }

    fn read(bytes: &[u8]) -> Result<T, TupleError> {
        // The decoder counts an enum towards its depth limit only when it skips over the value.
        if bytes.iter().filter(|&&byte| may_open_a_level(byte)).count() > MAX_DEPTH {
            decode::<IgnoredAny>(bytes)?;
        }
        decode(bytes)
    }
}

/// Returns whether `byte` is the marker of a map or an array.
fn may_open_a_level(byte: u8) -> bool {
    matches!(byte, 0x80..=0x9f | 0xdc..=0xdf)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, TupleError> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    // The decoder's limit is exclusive: it refuses a value that is exactly that deep.
    decoder.set_max_depth(MAX_DEPTH + 1);
    T::deserialize(&mut decoder).map_err(|error| match error {
        decode::Error::DepthLimitExceeded => {
            TupleError::new(format!("it is nested deeper than the limit of {MAX_DEPTH}"))
        }
        error => TupleError::new(error.to_string()),
    })
}
