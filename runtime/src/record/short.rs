//! Short byte strings as two words. Their lengths vary at random, so a loop over their bytes, or a
//! call of `memcpy`, would cost more in mispredicted branches than in work.

use std::hint::select_unpredictable;

/// The greatest length of a short string.
pub(crate) const MAX_LEN: usize = 16;

/// Returns the two ends of a short string. They overlap if need be, and cover all the bytes, so
/// together with the length they identify them.
#[inline(always)]
pub(crate) fn ends(bytes: &[u8]) -> (u64, u64) {
    if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u64::from_le_bytes(*low), u64::from_le_bytes(*high))
    } else if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u32::from_le_bytes(*low).into(), u32::from_le_bytes(*high).into())
    } else if let (Some(&low), Some(&high)) = (bytes.first(), bytes.last()) {
        (u16::from_le_bytes([low, bytes[bytes.len() / 2]]).into(), high.into())
    } else {
        (0, 0)
    }
}

/// Writes the string of `len` bytes that has these `ends`, with no branch. The bytes after the
/// string are overwritten too.
#[inline(always)]
pub(super) fn write(len: usize, (low, high): (u64, u64), to: &mut [u8; MAX_LEN]) {
    let high_len = select_unpredictable(len >= 8, 8, select_unpredictable(len >= 4, 4, 1));
    let high_start = len.saturating_sub(high_len).min(MAX_LEN - 8);
    to[..8].copy_from_slice(&low.to_le_bytes());
    to[high_start..high_start + 8].copy_from_slice(&high.to_le_bytes());
}

#[test]
fn a_string_is_written_back_from_its_ends() {
    for len in 0..=MAX_LEN {
        let string: Vec<u8> = (1..=len as u8).collect();
        let mut written = [0xff; MAX_LEN];
        write(len, ends(&string), &mut written);
        assert_eq!(written[..len], string);
    }
}
