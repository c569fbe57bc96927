//! The fast path of UTF-8 validation.

use eyewall_ring::__private::text;

#[test]
fn agrees_with_std_wherever_a_byte_is_not_ascii() {
    for len in 0..40 {
        let mut bytes = vec![b'a'; len];
        assert_eq!(text(&bytes), str::from_utf8(&bytes));
        for at in 0..len {
            bytes[at] = 0x80;
            assert!(text(&bytes).is_err(), "byte {at} of {len}");
            bytes[at] = b'a';
        }
    }
    assert_eq!(text("größer".as_bytes()), Ok("größer"));
}
