//! Formats names and numbers for a terminal.

use std::{ops::Range, time::Duration};

use eyewall_runtime::TaskId;
use serde::Serialize;

/// Whether a terminal would act on this character instead of showing it. That includes the
/// characters that break a line or change its direction.
fn is_control(c: char) -> bool {
    let is_direction_mark = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}');
    let is_separator_or_override = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || is_direction_mark || is_separator_or_override
}

/// Escapes the control characters in text that comes from a user, so that it is safe to print.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_control(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Indented JSON and a newline. It escapes the control characters that `serde_json` lets through.
pub fn pretty_json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut escaped = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        if c != '\n' && is_control(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    Ok(escaped + "\n")
}

/// Formats a value with up to three digits. Each of the `units` is a thousand times the one before.
fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    let is_whole = unit == 0 && value.fract() == 0.0;
    let decimals = if is_whole || value >= 99.95 {
        0
    } else if unit == 0 || value >= 9.995 {
        1
    } else {
        2
    };
    format!("{value:.decimals$}{}", units[unit])
}

pub fn amount(value: f64) -> String {
    scaled(value, &["", "k", "M", "G"])
}

pub fn latency(duration: Option<Duration>) -> String {
    or_dash(duration.map(|duration| scaled(duration.as_nanos() as f64, &["ns", "µs", "ms", "s"])))
}

pub fn age(duration: Duration) -> String {
    match duration.as_secs() {
        secs @ 0..60 => format!("{secs}s"),
        secs @ 60..3600 => format!("{}m{:02}s", secs / 60, secs % 60),
        secs @ 3600..86400 => format!("{}h{:02}m", secs / 3600, secs / 60 % 60),
        secs => format!("{}d{:02}h", secs / 86400, secs / 3600 % 24),
    }
}

/// Formats a size exactly, in the largest unit that divides it.
pub fn bytes(size: u64) -> String {
    let unit = if size == 0 { 0 } else { (size.trailing_zeros() / 10).min(3) };
    format!("{} {}", size >> (10 * unit), ["B", "KiB", "MiB", "GiB"][unit as usize])
}

/// Formats a size with three digits.
pub fn rounded_bytes(size: u64) -> String {
    scaled(size as f64, &[" B", " kB", " MB", " GB", " TB"])
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// Formats a range of tasks as "3" or "3-5", with its last task included.
pub fn task_range(tasks: &Range<TaskId>) -> String {
    if tasks.len() == 1 {
        tasks.start.to_string()
    } else {
        format!("{}-{}", tasks.start, tasks.end - 1)
    }
}

/// Formats a count with its noun, as in "1 task" and "2 tasks".
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

#[test]
fn numbers_keep_three_digits() {
    let amounts = [0.0, 0.25, 42.0, 999.4, 999.6, 12_345.0, 99_960.0, 3e12].map(amount);
    assert_eq!(amounts, ["0", "0.2", "42", "999", "1.00k", "12.3k", "100k", "3000G"]);
    assert_eq!(latency(Some(Duration::from_nanos(1535))), "1.53µs");
    assert_eq!([0, 1000, 3 << 19, 1 << 20].map(bytes), ["0 B", "1000 B", "1536 KiB", "1 MiB"]);
    let ages = [59, 61, 3660, 90_000].map(|secs| age(Duration::from_secs(secs)));
    assert_eq!(ages, ["59s", "1m01s", "1h01m", "1d01h"]);
}
