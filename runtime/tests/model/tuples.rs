//! Each kind of tuple comes out of a lane as it went in, and other bytes are refused.

use std::{collections::BTreeMap, fmt::Debug, marker::PhantomData, time::Duration};

use eyewall_runtime::{
    testing::BoltHarness,
    tuple::{Plain, Serde},
    *,
};
use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

struct Echo<T: ?Sized>(PhantomData<fn(&T)>);

impl<T: Tuple + ?Sized> Bolt for Echo<T> {
    type In = T;
    type Out = T;

    fn execute(&mut self, input: T::View<'_>, out: &mut Output<T>) -> Result {
        out.emit(input);
        Ok(())
    }
}

#[track_caller]
fn survives<T: for<'a> Tuple<View<'a>: Debug> + ?Sized>(value: T::View<'_>) {
    let (sent, size) = (format!("[{value:?}]"), T::size(&value));
    let mut words = vec![0_u64; size / 8 + 2];
    T::write(&value, &mut words.as_mut_bytes()[..size]).unwrap();
    let mut echo = BoltHarness::new(Echo::<T>(PhantomData));
    echo.execute(value).unwrap();
    assert_eq!(format!("{:?}", echo.emitted()), sent);

    // Whatever another process has made of it, reading it does not panic.
    let mut rng = fastrand::Rng::with_seed(size as u64);
    for _ in 0..200 {
        let mut damaged = words.clone();
        damaged.as_mut_bytes()[rng.usize(..=size)] = rng.u8(..);
        let _ =
            T::read(&damaged.as_bytes()[..if rng.bool() { size } else { rng.usize(..size + 8) }]);
    }
}

#[derive(Debug, FromBytes, IntoBytes, KnownLayout, Immutable)]
#[repr(C)]
struct Point(f64, f64);

#[derive(Debug, Tuple)]
struct Name<'a>(&'a str, Option<&'a str>);

#[derive(Debug, Tuple)]
struct Person<'a> {
    at: u8,
    name: Name<'a>,
    bytes: &'a [u8],
    r#type: (char, bool),
}

#[derive(Debug, Tuple)]
struct Beat;

#[test]
fn text_bytes_and_numbers() {
    survives::<str>("");
    survives::<str>("Zoë 𝄞");
    survives::<[u8]>(&[0, 255]);
    survives::<()>(());
    survives::<(u8, i16, f32, u128, usize, isize)>((1, -2, f32::NAN, u128::MAX, usize::MAX, -1));
    survives::<(Option<Option<u8>>, Option<&str>, (&str, &str))>((Some(None), None, ("", "b")));
}

#[test]
fn plain_data_is_aligned_wherever_it_lies() {
    survives::<Plain<Point>>(&Point(1.5, -2.0));
    survives::<Plain<[u32]>>(&[]);
    survives::<(u8, Plain<Point>, &str, Option<Plain<[u64]>>)>((
        1,
        &Point(0.0, 1.0),
        "odd",
        Some(&[7]),
    ));
}

#[test]
fn derived_structs_nest_and_borrow() {
    let name = Name("Ada", Some("King"));
    survives::<Person>(Person { at: 1, name, bytes: b"\0", r#type: ('é', true) });
    survives::<Beat>(Beat);
    let schema = "Name { 0: str, 1: Option<str> }";
    assert_eq!(Name::schema(), schema);
}

#[derive(Debug, Tuple)]
enum Order<'a> {
    Placed { items: Vec<(&'a str, u16)>, note: String },
    Late(Duration, [u8; 3]),
    Dropped,
}

#[test]
fn enums_and_owned_fields_travel() {
    survives::<Order>(Order::Placed { items: vec![("tea", 2), ("", 0)], note: "é".into() });
    survives::<Vec<Order>>(vec![Order::Dropped, Order::Late(Duration::MAX, [1, 2, 3])]);
    survives::<Vec<Vec<Beat>>>(vec![vec![], vec![Beat, Beat]]);
    survives::<(u8, Vec<Plain<[u64]>>)>((1, vec![&[7], &[]]));
    let placed = "Placed { items: Vec<(str, u16)>, note: str }";
    let schema = format!("Order({placed} | Late {{ 0: Duration, 1: [u8; 3] }} | Dropped {{  }})");
    assert_eq!(Order::schema(), schema);
}

/// Hosts of different builds read each other's tuples.
#[test]
fn the_layout_is_that_of_the_first_release() {
    type All = (Order<'static>, Option<bool>, Plain<u32>);
    let sample = [
        &b"\x17\0\0\0\0"[..],                       // the order's size, and its variant
        b"\x0d\0\0\0\x09\0\0\0\x03\0\0\0tea\x02\0", // the list's, its item's, and the text's
        b"\x01\0\0\0n",                             // the note
        b"\x02\0\0\0\x01\x01",                      // the option
        b"\0\0\0\x07\x07\x07\x07",                  // padding, and the plain number
    ];
    let order = Order::Placed { items: vec![("tea", 2)], note: "n".into() };
    let value = (order, Some(true), &0x0707_0707);
    let mut bytes = vec![0xff; All::size(&value)];
    All::write(&value, &mut bytes).unwrap();
    assert_eq!(bytes, sample.concat());
}

#[test]
fn any_serde_type_travels() {
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Event {
        Click { tags: Vec<String>, extra: BTreeMap<String, Option<i64>> },
        Leave,
    }

    let extra = BTreeMap::from([("x".into(), Some(-1)), ("y".into(), None)]);
    survives::<Serde<Event>>(Event::Click { tags: vec!["a".into()], extra });
    survives::<(u8, Serde<Event>)>((1, Event::Leave));
}

#[test]
fn bytes_that_are_no_value_are_refused() {
    assert!(str::read(b"\xff").is_err());
    assert!(Order::read(&[3]).is_err());
    assert!(Duration::read(&[255; 16]).is_err());
    assert!(Vec::<u16>::read(&[0; 3]).is_err());
    assert!(bool::read(&[2]).is_err());
    assert!(char::read(&0xd800_u32.to_le_bytes()).is_err());
    assert!(u32::read(&[0; 5]).is_err());
    assert!(<(&str, u8)>::read(&[255, 255, 255, 255, 0]).is_err());
    assert!(<(u8, u8)>::read(&[0; 3]).is_err());
}
