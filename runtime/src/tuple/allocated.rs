//! Strings and lists that a bolt owns, and that therefore allocate when they are read.

use super::{Tuple, TupleError, fields};

impl Tuple for String {
    type View<'a> = Self;

    fn schema() -> String {
        str::schema()
    }

    fn size(value: &Self) -> usize {
        value.len()
    }

    fn write(value: &Self, bytes: &mut [u8]) -> Result<(), TupleError> {
        str::write(&value.as_str(), bytes)
    }

    fn read(bytes: &[u8]) -> Result<Self, TupleError> {
        str::read(bytes).map(Self::from)
    }
}

/// The items follow each other as fields do, with no count, so a list of `()` does not compile.
impl<T: Tuple> Tuple for Vec<T> {
    type View<'a> = Vec<T::View<'a>>;

    const ALIGN: usize = T::ALIGN;

    fn schema() -> String {
        format!("Vec<{}>", T::schema())
    }

    fn size(items: &Self::View<'_>) -> usize {
        items.iter().fold(0, |end, item| fields::end::<T>(end, item))
    }

    fn write(items: &Self::View<'_>, bytes: &mut [u8]) -> Result<(), TupleError> {
        let at = &mut 0;
        items.iter().try_for_each(|item| fields::write::<T>(item, bytes, at))
    }

    fn read(bytes: &[u8]) -> Result<Self::View<'_>, TupleError> {
        const { assert!(!matches!(T::SIZE, Some(0)), "the items of a list must take room") };
        let (mut items, mut at) = (Vec::new(), 0);
        while at < bytes.len() {
            items.push(fields::read::<T>(bytes, &mut at)?);
        }
        Ok(items)
    }
}
