//! UTF-8 validation that is fast on short strings, for `eyewall-runtime`, which forbids `unsafe`.

use std::str::Utf8Error;

/// Like [`str::from_utf8`], but several times faster on the short ASCII strings that most messages
/// are.
///
/// ```
/// assert_eq!(eyewall_ring::__private::text(b"hello"), Ok("hello"));
/// assert!(eyewall_ring::__private::text(b"hell\xf6").is_err());
/// ```
///
/// # Errors
///
/// If the bytes are not UTF-8.
#[inline]
pub fn text(bytes: &[u8]) -> Result<&str, Utf8Error> {
    if is_ascii(bytes) {
        // SAFETY: ASCII is UTF-8.
        Ok(unsafe { str::from_utf8_unchecked(bytes) })
    } else {
        str::from_utf8(bytes)
    }
}

/// A short string is covered by two overlapping loads, one from each end, so it needs no loop.
#[inline]
fn is_ascii(bytes: &[u8]) -> bool {
    let all = if bytes.len() > 16 {
        return bytes.is_ascii();
    } else if let (Some(&front), Some(&back)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u64::from_ne_bytes(front) | u64::from_ne_bytes(back)
    } else if let (Some(&front), Some(&back)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u32::from_ne_bytes(front) | u32::from_ne_bytes(back)).into()
    } else if let (Some(front), Some(back)) = (bytes.first(), bytes.last()) {
        (front | bytes[bytes.len() / 2] | back).into()
    } else {
        0
    };
    all & 0x8080_8080_8080_8080 == 0
}
