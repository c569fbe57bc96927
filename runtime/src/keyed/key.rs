//! The borrowed forms by which a key can be looked up.

use std::{borrow::Borrow, hash::Hash};

use crate::KeyPart;

/// A value that stands for a key of type `K` in a [`KeyedState`](crate::KeyedState), so that a
/// lookup need not allocate.
///
/// A `&str` stands for a `String`, a `&[u8]` for a `Vec<u8>`, a reference for what it refers to, a
/// number for itself, an option for an option, and a tuple for a tuple: `("eu", 7)` for a
/// `(String, u64)`. The trait is sealed. Look up a key of your own type by a reference to it.
// The functions take no `self`, since a glob import would let them hide `str::matches` and the like.
pub trait AsKey<K>: Hash + KeyPart + Sealed {
    /// Returns whether `this` stands for `key`.
    fn matches(this: &Self, key: &K) -> bool;

    /// Makes the key, for an entry that is new.
    fn into_key(this: Self) -> K;
}

/// No other crate can name this. A form that hashed otherwise than its key would miss in silence.
pub trait Sealed {}

impl<Q: ?Sized> Sealed for &Q {}

impl<Q: ToOwned + Hash + Eq + KeyPart + ?Sized> AsKey<Q::Owned> for &Q {
    #[inline]
    fn matches(this: &Self, key: &Q::Owned) -> bool {
        *this == key.borrow()
    }

    fn into_key(this: Self) -> Q::Owned {
        this.to_owned()
    }
}

impl<Q> Sealed for Option<Q> {}

impl<Q: AsKey<K>, K> AsKey<Option<K>> for Option<Q> {
    #[inline]
    fn matches(this: &Self, key: &Option<K>) -> bool {
        match (this, key) {
            (Some(this), Some(key)) => Q::matches(this, key),
            _ => this.is_none() && key.is_none(),
        }
    }

    fn into_key(this: Self) -> Option<K> {
        this.map(Q::into_key)
    }
}

macro_rules! by_value {
    ($($key:ty),*) => {$(
        impl Sealed for $key {}

        impl AsKey<$key> for $key {
            #[inline]
            fn matches(this: &Self, key: &$key) -> bool {
                this == key
            }

            #[inline]
            fn into_key(this: Self) -> $key {
                this
            }
        }
    )*};
}

by_value!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, bool, char);
by_value!((), String, Vec<u8>);

macro_rules! tuples {
    ($(($($part:ident $key:ident $index:tt),+))*) => {$(
        impl<$($part),+> Sealed for ($($part,)+) {}

        impl<$($part: AsKey<$key>, $key),+> AsKey<($($key,)+)> for ($($part,)+) {
            #[inline]
            fn matches(this: &Self, key: &($($key,)+)) -> bool {
                $($part::matches(&this.$index, &key.$index))&&+
            }

            fn into_key(this: Self) -> ($($key,)+) {
                ($($part::into_key(this.$index),)+)
            }
        }
    )*};
}

tuples!((A K 0, B L 1) (A K 0, B L 1, C M 2) (A K 0, B L 1, C M 2, D N 3));

#[test]
fn an_option_and_the_unit_find_their_keys() {
    let mut names = crate::KeyedState::<(Option<String>, ()), u8>::new();
    names.insert((Some("a"), ()), 1);
    names.insert((None::<&str>, ()), 2);
    assert_eq!(names.get(&(Some("a".to_owned()), ())), Some(&1));
    assert_eq!([None, Some("b")].map(|name| names.get((name, ()))), [Some(&2), None]);
}
