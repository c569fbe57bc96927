//! Plain data, borrowed where it lies.

use std::marker::PhantomData;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::{Tuple, TupleError, type_name::short_name};

/// A [`zerocopy`] 0.8 type, or a slice of them, as a tuple. A bolt receives a `&T` into the lane.
///
/// The bytes are in the host's byte order. A type aligned to more than 8 bytes does not compile.
///
/// ```
/// use eyewall_runtime::{Bolt, Output, Result, tuple::Plain};
///
/// struct Peak;
///
/// impl Bolt for Peak {
///     type In = Plain<[f32]>;
///     type Out = f32;
///
///     fn execute(&mut self, samples: &[f32], out: &mut Output<f32>) -> Result {
///         out.emit(samples.iter().copied().fold(0.0, f32::max));
///         Ok(())
///     }
/// }
/// ```
#[derive(Debug)]
pub struct Plain<T: ?Sized>(PhantomData<T>);

const fn checked_align<T>() -> usize {
    assert!(align_of::<T>() <= 8, "a lane aligns tuples to 8 bytes and no more");
    align_of::<T>()
}

macro_rules! plain {
    ($owner:ty, $size:expr) => {
        impl<T: FromBytes + IntoBytes + KnownLayout + Immutable + 'static> Tuple for Plain<$owner> {
            type View<'a> = &'a $owner;

            const SIZE: Option<usize> = $size;
            const ALIGN: usize = checked_align::<T>();

            fn schema() -> String {
                format!("Plain<{}; {} bytes>", short_name::<$owner>(), size_of::<T>())
            }

            #[inline]
            fn size(value: &&$owner) -> usize {
                const { checked_align::<T>() };
                size_of_val(*value)
            }

            #[inline]
            fn write(value: &&$owner, bytes: &mut [u8]) -> Result<(), TupleError> {
                bytes.copy_from_slice((*value).as_bytes());
                Ok(())
            }

            #[inline]
            fn read(bytes: &[u8]) -> Result<&$owner, TupleError> {
                <$owner>::ref_from_bytes(bytes).map_err(|_| TupleError::length())
            }
        }
    };
}

plain!(T, Some(size_of::<T>()));
plain!([T], None);
