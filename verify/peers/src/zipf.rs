//! The text that is counted unless another is given.

/// Generates 60,000 words from a vocabulary of 10,000, whose frequencies follow Zipf's law.
pub fn generate_text() -> String {
    let scramble = |n: u64| {
        (n + 1)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(29)
            .wrapping_mul(0xbb67_ae85_84ca_a73b)
    };
    let mut text = String::new();
    for index in 0..60_000 {
        let rank = 10_000_f64.powf(scramble(index) as f64 / u64::MAX as f64) as u64;
        let len = 1 + u64::from(rank.ilog2()) / 3 + (scramble(rank) >> 32) % 6;
        text.extend(
            (0..len).map(|at| char::from(b'a' + ((scramble(rank << 8 | at) >> 32) % 26) as u8)),
        );
        text.push(if index % 9 == 8 { '\n' } else { ' ' });
    }
    text
}
