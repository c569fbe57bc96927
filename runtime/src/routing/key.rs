//! The hash that takes a key to the same task from every process and on every run.

use crate::record::short::ends;

/// The hash of the fields that a tuple is grouped by.
///
/// It depends on their values alone: not on the process, the platform or the release. So it has no
/// secret seed, and whoever picks the keys can aim them all at one task.
///
/// ```
/// use eyewall_runtime::Key;
///
/// assert_eq!(Key::of(("eu", 7_u8)), Key::of((String::from("eu"), 7_u64)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u64);

/// What a [`Key`] can be made of: text, bytes, integers, and options and tuples of them.
pub trait KeyPart {
    /// Adds this value to `key`. For a type of your own, add its fields in turn.
    fn add_to(&self, key: Key) -> Key;
}

// The fractional parts of the golden ratio and of the square roots of 2 and 3.
const PHI: u64 = 0x9e37_79b9_7f4a_7c15;
const ROOT_2: u64 = 0x6a09_e667_f3bc_c909;
const ROOT_3: u64 = 0xbb67_ae85_84ca_a73b;

/// Multiplies, and folds the high half of the product onto the low.
#[inline]
fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    (product >> 64) as u64 ^ product as u64
}

/// Maps evenly spread bits to `0..count`, with no division.
#[inline]
fn scale(bits: u64, count: usize) -> usize {
    ((u128::from(bits) * count as u128) >> 64) as usize
}

impl Key {
    /// Returns the key of one field, or of a tuple of fields.
    #[inline(always)]
    pub fn of(fields: impl KeyPart) -> Self {
        fields.add_to(Self(ROOT_2))
    }

    /// Returns the index of the task, among `tasks`, that a fields grouping sends this key to.
    #[inline]
    pub fn task_index(self, tasks: usize) -> usize {
        scale(self.0.wrapping_mul(PHI), tasks)
    }

    /// Returns the two tasks that a partial key grouping chooses between. They differ if there are
    /// two or more tasks.
    pub(crate) fn candidates(self, tasks: usize) -> [usize; 2] {
        let first = self.task_index(tasks);
        [first, (first + 1 + self.mix(0, 0).task_index(tasks - 1)) % tasks]
    }

    pub(crate) fn bits(self) -> u64 {
        self.0
    }

    #[inline]
    fn mix(self, low: u64, high: u64) -> Self {
        Self(fold(self.0 ^ low, ROOT_3 ^ high))
    }
}

impl KeyPart for [u8] {
    #[inline(always)]
    fn add_to(&self, key: Key) -> Key {
        let mut key = Key(key.0.wrapping_add((self.len() as u64).wrapping_mul(PHI)));
        let mut rest = self;
        while let Some((block, tail)) = rest.split_first_chunk().filter(|_| rest.len() > 16) {
            (key, rest) = (u128::from_le_bytes(*block).add_to(key), tail);
        }
        let (low, high) = ends(rest);
        key.mix(low, high)
    }
}

impl KeyPart for u128 {
    #[inline]
    fn add_to(&self, key: Key) -> Key {
        key.mix(*self as u64, (*self >> 64) as u64)
    }
}

macro_rules! delegate {
    ($($owner:ty),* => |$value:ident| $part:expr) => {$(
        impl KeyPart for $owner {
            #[inline(always)]
            fn add_to(&self, key: Key) -> Key {
                let $value = self;
                $part.add_to(key)
            }
        }
    )*};
}

delegate!(u8, u16, u32, u64, usize, i8, i16, i32, i64, i128, isize, bool, char => |n| *n as u128);
delegate!(str, String => |text| text.as_bytes());
delegate!(Vec<u8> => |bytes| bytes.as_slice());

impl<const N: usize> KeyPart for [u8; N] {
    #[inline]
    fn add_to(&self, key: Key) -> Key {
        self.as_slice().add_to(key)
    }
}

impl KeyPart for () {
    #[inline]
    fn add_to(&self, key: Key) -> Key {
        key
    }
}

impl<T: KeyPart + ?Sized> KeyPart for &T {
    #[inline(always)]
    fn add_to(&self, key: Key) -> Key {
        T::add_to(self, key)
    }
}

impl<T: KeyPart> KeyPart for Option<T> {
    #[inline]
    fn add_to(&self, key: Key) -> Key {
        let key = self.is_some().add_to(key);
        self.as_ref().map_or(key, |part| part.add_to(key))
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),+))*) => {$(
        impl<$($part: KeyPart),+> KeyPart for ($($part,)+) {
            #[inline]
            fn add_to(&self, key: Key) -> Key {
                $(let key = self.$index.add_to(key);)+
                key
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
