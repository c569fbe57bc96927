//! Names and figures, written for a terminal.

use std::{ops::Range, time::Duration};

use eyewall_runtime::TaskId;

/// Whether a terminal would obey it, or reorder its line by it, rather than show it.
fn is_instruction(c: char) -> bool {
    let directs = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2066}'..='\u{2069}');
    c.is_control() || directs || ('\u{2028}'..='\u{202e}').contains(&c)
}

/// Somebody else's text, with nothing left in it that a terminal would act on.
pub fn plain(text: &str) -> String {
    let show =
        |c: char| if is_instruction(c) { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(show).collect()
}

/// The same JSON, with such characters escaped in its strings.
pub fn plain_json(json: &str) -> String {
    let show = |c: char| match c != '\n' && is_instruction(c) {
        true => format!("\\u{:04x}", u32::from(c)),
        false => c.to_string(),
    };
    json.chars().map(show).collect()
}

/// Three digits, and the unit that they need. Each unit is a thousand of the one before.
fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995 && unit > 0);
    let decimals = if unit == 0 && value.fract() == 0.0 { 0 } else { decimals };
    format!("{value:.decimals$}{}", units[unit])
}

pub fn amount(value: f64) -> String {
    scaled(value, &["", "k", "M", "G"])
}

pub fn latency(duration: Option<Duration>) -> String {
    duration.map_or("-".into(), |long| scaled(long.as_nanos() as f64, &["ns", "µs", "ms", "s"]))
}

pub fn age(duration: Duration) -> String {
    match duration.as_secs() {
        secs @ 0..60 => format!("{secs}s"),
        secs @ 60..3600 => format!("{}m{:02}s", secs / 60, secs % 60),
        secs @ 3600..86400 => format!("{}h{:02}m", secs / 3600, secs / 60 % 60),
        secs => format!("{}d{:02}h", secs / 86400, secs / 3600 % 24),
    }
}

/// Exactly, in the largest unit that divides it.
pub fn bytes(size: u64) -> String {
    let unit = if size == 0 { 0 } else { (size.trailing_zeros() / 10).min(3) };
    format!("{} {}", size >> (10 * unit), ["B", "KiB", "MiB", "GiB"][unit as usize])
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub fn tasks(tasks: &Range<TaskId>) -> String {
    if tasks.len() == 1 {
        tasks.start.to_string()
    } else {
        format!("{}-{}", tasks.start, tasks.end - 1)
    }
}

/// As in "1 task" and "2 tasks".
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

#[test]
fn figures_keep_three_digits() {
    let amounts = [0.0, 0.25, 42.0, 999.4, 999.6, 12_345.0, 99_960.0, 3e12].map(amount);
    assert_eq!(amounts, ["0", "0.2", "42", "999", "1.00k", "12.3k", "100k", "3000G"]);
    assert_eq!(latency(Some(Duration::from_nanos(1535))), "1.53µs");
    assert_eq!([0, 1000, 3 << 19, 1 << 20].map(bytes), ["0 B", "1000 B", "1536 KiB", "1 MiB"]);
    let ages = [59, 61, 3660, 90_000].map(|secs| age(Duration::from_secs(secs)));
    assert_eq!(ages, ["59s", "1m01s", "1h01m", "1d01h"]);
}
