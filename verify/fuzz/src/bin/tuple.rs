//! Tuples of each kind, and the envelope around them. The first byte chooses the type.

#![no_main]

use std::{collections::BTreeMap, fmt::Debug, time::Duration};

use eyewall_fuzz::{sow, within};
use eyewall_runtime::{
    Tuple, fuzz,
    tuple::{Plain, Serde},
};
use serde::{Deserialize, Serialize};
use zerocopy::IntoBytes;

#[derive(Debug, Tuple)]
struct Person<'a> {
    name: (&'a str, Option<&'a str>),
    bytes: &'a [u8],
    mark: (char, bool),
}

#[derive(Debug, Tuple)]
enum Order<'a> {
    Placed { items: Vec<(&'a str, u16)>, note: String },
    Late(Duration, [u8; 3]),
    Dropped,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Event {
    Click { tags: Vec<String>, extra: BTreeMap<String, Option<i64>> },
    Leave,
}

#[derive(Debug, Serialize, Deserialize)]
enum Tree {
    Leaf(f64),
    Stem(Box<Tree>),
    Fork(Vec<Tree>),
}

impl Tree {
    fn depth(&self) -> usize {
        1 + match self {
            Self::Leaf(_) => 0,
            Self::Stem(tree) => tree.depth(),
            Self::Fork(trees) => trees.iter().map(Self::depth).max().unwrap_or(0),
        }
    }
}

type Numbers = (u8, i16, f32, u128, usize, isize, ());
type Aligned = (u8, Plain<[u16; 3]>, &'static str, Option<Plain<[u64]>>);
type Mixed = (Option<u8>, Serde<Event>);

/// Aligned as in a lane.
fn aligned<T>(bytes: &[u8], lend: impl FnOnce(&[u8]) -> T) -> T {
    let mut words = vec![0_u64; bytes.len().div_ceil(8)];
    let copy = &mut words.as_mut_bytes()[..bytes.len()];
    copy.copy_from_slice(bytes);
    lend(copy)
}

fn encode<T: Tuple + ?Sized>(value: &T::View<'_>) -> Vec<u8> {
    let mut words = vec![u64::MAX; T::size(value).div_ceil(8)];
    let bytes = &mut words.as_mut_bytes()[..T::size(value)];
    T::write(value, bytes).unwrap();
    bytes.to_vec()
}

/// What is read can be written, and then reads the same.
fn round_trip<T: for<'a> Tuple<View<'a>: Debug> + ?Sized>(bytes: &[u8]) {
    if let Ok(value) = T::read(bytes) {
        let again = aligned(&encode::<T>(&value), |bytes| format!("{:?}", T::read(bytes).unwrap()));
        assert_eq!(again, format!("{value:?}"));
    }
}

fn read(kind: u8, bytes: &[u8]) {
    match kind % 8 {
        0 => assert_eq!(str::read(bytes).ok(), str::from_utf8(bytes).ok()),
        1 => round_trip::<Numbers>(bytes),
        2 => round_trip::<Aligned>(bytes),
        3 => round_trip::<Person>(bytes),
        4 => round_trip::<Mixed>(bytes),
        5 => {
            round_trip::<Serde<Tree>>(bytes);
            assert!(Serde::<Tree>::read(bytes).map_or(0, |tree| tree.depth()) <= 128);
        }
        6 => round_trip::<Vec<Order>>(bytes),
        _ => drop(fuzz::envelope(bytes)),
    }
}

fn seeds() -> impl Iterator<Item = Vec<u8>> {
    let click = Event::Click { tags: vec!["a".into()], extra: [("x".into(), Some(-1))].into() };
    let stems = (0..100).fold(Tree::Leaf(0.5), |tree, _| Tree::Stem(tree.into()));
    let placed = Order::Placed { items: vec![("tea", 2)], note: "é".into() };
    let seeds = [
        encode::<str>(&"Zoë"),
        encode::<Numbers>(&(1, -2, 0.5, 3, 4, -5, ())),
        encode::<Aligned>(&(1, &[2, 3, 4], "odd", Some(&[7]))),
        encode::<Person>(&Person { name: ("Ada", Some("King")), bytes: b"\0", mark: ('é', true) }),
        encode::<Mixed>(&(Some(1), click)),
        encode::<Serde<Tree>>(&Tree::Fork(vec![stems, Tree::Leaf(1.0)])),
        encode::<Vec<Order>>(&vec![placed, Order::Late(Duration::MAX, [1, 2, 3]), Order::Dropped]),
        encode::<(u32, u64, u128, u8)>(&(2 << 30, 1, 2, 3)),
    ];
    (0..).zip(seeds).map(|(kind, seed)| [vec![kind], seed].concat())
}

libfuzzer_sys::fuzz_target!(
    init: sow("tuple", seeds()),
    |input: &[u8]| {
        if let [kind, bytes @ ..] = input {
            // Serde reserves up to 1 MiB for each list that is open, on the word of its length.
            let lists = if matches!(kind % 8, 4 | 5) { 128 << 20 } else { 0 };
            within(4096 + 256 * bytes.len() + lists, || aligned(bytes, |bytes| read(*kind, bytes)));
        }
    }
);
