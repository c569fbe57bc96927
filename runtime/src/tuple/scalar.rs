//! Strings, bytes, numbers and durations as tuples.

use std::time::Duration;

use super::{Private, Tuple, TupleError};

/// Copies a short string by its two ends, which may overlap, to spare the call of `memcpy`.
#[inline(always)]
fn copy(from: &[u8], to: &mut [u8]) {
    #[inline(always)]
    fn ends<const N: usize>(from: &[u8], to: &mut [u8]) {
        let back = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[back..].copy_from_slice(&from[back..]);
    }

    assert_eq!(from.len(), to.len());
    match from.len() {
        17.. => to.copy_from_slice(from),
        8.. => ends::<8>(from, to),
        4.. => ends::<4>(from, to),
        len @ 1.. => {
            ends::<1>(from, to);
            to[len / 2] = from[len / 2];
        }
        0 => {}
    }
}

macro_rules! bytes {
    ($($owner:ty),*) => {$(
        impl Tuple for $owner {
            type View<'a> = &'a [u8];

            fn schema() -> String {
                "bytes".into()
            }

            #[inline]
            fn size(value: &&[u8]) -> usize {
                value.len()
            }

            #[inline(always)]
            fn write(value: &&[u8], bytes: &mut [u8]) -> Result<(), TupleError> {
                copy(value, bytes);
                Ok(())
            }

            #[inline(always)]
            fn read(bytes: &[u8]) -> Result<&[u8], TupleError> {
                Ok(bytes)
            }

            #[inline(always)]
            fn __as_bytes<'v>(value: &'v &[u8], _: Private) -> Option<&'v [u8]> {
                Some(value)
            }
        }
    )*};
}

macro_rules! text {
    ($($owner:ty),*) => {$(
        impl Tuple for $owner {
            type View<'a> = &'a str;

            fn schema() -> String {
                "str".into()
            }

            #[inline]
            fn size(value: &&str) -> usize {
                value.len()
            }

            #[inline(always)]
            fn write(value: &&str, bytes: &mut [u8]) -> Result<(), TupleError> {
                <[u8]>::write(&value.as_bytes(), bytes)
            }

            #[inline(always)]
            fn read(bytes: &[u8]) -> Result<&str, TupleError> {
                eyewall_ring::__private::text(bytes)
                    .map_err(|_| TupleError::new("its text is not UTF-8"))
            }

            const __FROM_TEXT: Option<fn(&str, Private) -> &str> = Some(|text, _| text);

            #[inline(always)]
            fn __as_bytes<'v>(value: &'v &str, _: Private) -> Option<&'v [u8]> {
                Some(value.as_bytes())
            }
        }
    )*};
}

/// A type that travels as a fixed array of bytes.
macro_rules! fixed {
    ($owner:ty, $size:expr, $encode:expr, $decode:expr) => {
        impl Tuple for $owner {
            type View<'a> = Self;

            const SIZE: Option<usize> = Some($size);

            fn schema() -> String {
                stringify!($owner).into()
            }

            #[inline]
            fn size(_: &Self) -> usize {
                $size
            }

            #[inline(always)]
            fn write(value: &Self, bytes: &mut [u8]) -> Result<(), TupleError> {
                let encoded: [u8; $size] = $encode(*value);
                bytes.copy_from_slice(&encoded);
                Ok(())
            }

            #[inline(always)]
            fn read(bytes: &[u8]) -> Result<Self, TupleError> {
                let bytes: [u8; $size] = bytes.try_into().map_err(|_| TupleError::length())?;
                let value: Option<Self> = $decode(bytes).into();
                value.ok_or_else(|| TupleError::new(concat!("it is no ", stringify!($owner))))
            }
        }
    };
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        fixed!($number, size_of::<$number>(), <$number>::to_le_bytes, <$number>::from_le_bytes);
    )*};
}

bytes!([u8], &'static [u8]);
text!(str, &'static str);
numbers!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128, f32, f64);
fixed!(usize, 8, |n| (n as u64).to_le_bytes(), |b| usize::try_from(u64::from_le_bytes(b)).ok());
fixed!(isize, 8, |n| (n as i64).to_le_bytes(), |b| isize::try_from(i64::from_le_bytes(b)).ok());
fixed!(char, 4, |c| u32::from(c).to_le_bytes(), |b| char::from_u32(u32::from_le_bytes(b)));
fixed!(bool, 1, |flag| [u8::from(flag)], |[byte]: [u8; 1]| (byte < 2).then_some(byte == 1));
fixed!((), 0, |()| [], |[]: [u8; 0]| Some(()));
fixed!(Duration, 16, |time: Duration| time.as_nanos().to_le_bytes(), |bytes| {
    let nanos = u128::from_le_bytes(bytes);
    (nanos <= Duration::MAX.as_nanos()).then(|| Duration::from_nanos_u128(nanos))
});

impl<const N: usize> Tuple for [u8; N] {
    type View<'a> = Self;

    const SIZE: Option<usize> = Some(N);

    fn schema() -> String {
        format!("[u8; {N}]")
    }

    #[inline]
    fn size(_: &Self) -> usize {
        N
    }

    #[inline]
    fn write(value: &Self, bytes: &mut [u8]) -> Result<(), TupleError> {
        bytes.copy_from_slice(value);
        Ok(())
    }

    #[inline]
    fn read(bytes: &[u8]) -> Result<Self, TupleError> {
        bytes.try_into().map_err(|_| TupleError::length())
    }
}
