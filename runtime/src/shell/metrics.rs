//! Turns a child's `metrics` message into a counter or a gauge of its task.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Context, Result};

/// The `params` that set a gauge. A bare number cannot, since JavaScript writes 2.0 as `2`, and one
/// metric would be a counter at some values and a gauge at others.
#[derive(Deserialize)]
struct Level {
    gauge: f64,
}

/// Adds a whole number to a counter, or 1 if there are no `params`, or sets a gauge.
pub(super) fn record(task: &Context, name: &str, params: Option<&RawValue>) -> Result {
    let json = params.map_or("1", RawValue::get);
    if let Ok(amount) = json.parse() {
        task.counter(name)?.add(amount);
    } else if let Ok(Level { gauge }) = serde_json::from_str(json) {
        task.gauge(name)?.set(gauge);
    } else {
        return Err(r#"its `params` must be a whole number to count, or {"gauge": number}"#.into());
    }
    Ok(())
}
