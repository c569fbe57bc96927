//! Options and Rust's tuples, of tuples.

use super::{Tuple, TupleError, fields};

impl<T: Tuple> Tuple for Option<T> {
    type View<'a> = Option<T::View<'a>>;

    const ALIGN: usize = T::ALIGN;

    fn schema() -> String {
        format!("Option<{}>", T::schema())
    }

    #[inline]
    fn size(value: &Self::View<'_>) -> usize {
        value.as_ref().map_or(1, |value| fields::end::<T>(1, value))
    }

    #[inline]
    fn write(value: &Self::View<'_>, bytes: &mut [u8]) -> Result<(), TupleError> {
        let at = &mut 0;
        fields::write::<bool>(&value.is_some(), bytes, at)?;
        value.as_ref().map_or(Ok(()), |value| fields::write::<T>(value, bytes, at))
    }

    #[inline]
    fn read(bytes: &[u8]) -> Result<Self::View<'_>, TupleError> {
        let at = &mut 0;
        let present = fields::read::<bool>(bytes, at)?;
        let value = present.then(|| fields::read::<T>(bytes, at)).transpose()?;
        fields::finish(value, bytes, *at)
    }
}

macro_rules! tuples {
    ($(($($field:ident $index:tt),+))*) => {$(
        impl<$($field: Tuple),+> Tuple for ($($field,)+) {
            type View<'a> = ($($field::View<'a>,)+);

            const ALIGN: usize = fields::align(&[$($field::ALIGN),+]);

            fn schema() -> String {
                format!("({})", [$($field::schema()),+].join(", "))
            }

            #[inline]
            fn size(value: &Self::View<'_>) -> usize {
                let end = 0;
                $(let end = fields::end::<$field>(end, &value.$index);)+
                end
            }

            #[inline]
            fn write(value: &Self::View<'_>, bytes: &mut [u8]) -> Result<(), TupleError> {
                let at = &mut 0;
                $(fields::write::<$field>(&value.$index, bytes, at)?;)+
                Ok(())
            }

            #[inline]
            fn read(bytes: &[u8]) -> Result<Self::View<'_>, TupleError> {
                let at = &mut 0;
                let value = ($(fields::read::<$field>(bytes, at)?,)+);
                fields::finish(value, bytes, *at)
            }
        }
    )*};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
