//! Reads the values of the runtime's own keys as numbers, durations, choices and addresses.

use std::{net::SocketAddr, ops::RangeInclusive, time::Duration};

use super::{Config, ConfigError, Value};

pub(super) fn number(value: &Value, range: &RangeInclusive<usize>) -> Result<usize, String> {
    let whole = value.parse::<f64>().ok().filter(|number| number.fract() == 0.0 && *number >= 0.0);
    whole.map(|number| number as usize).filter(|number| range.contains(number)).ok_or_else(|| {
        format!("it must be a whole number from {} to {}", range.start(), range.end())
    })
}

/// Reads an address to listen on. A port with no address is on loopback.
pub(crate) fn listening_address(value: &Value) -> Result<SocketAddr, String> {
    let text: String = value.parse().unwrap_or_default();
    let loopback = |port: u16| SocketAddr::from(([127, 0, 0, 1], port));
    if let Ok(port) = number(value, &(0..=u16::MAX.into())) {
        return Ok(loopback(port as u16));
    }
    let address = match text.strip_prefix("localhost:") {
        Some(port) => port.parse().ok().map(loopback),
        None => text.parse().ok(),
    };
    address.ok_or_else(|| "it must be a port, or an IP address and a port: 0.0.0.0:9464".into())
}

impl Config {
    pub(crate) fn number(
        &self,
        key: &str,
        range: RangeInclusive<usize>,
    ) -> Result<Option<usize>, ConfigError> {
        self.read(key, |value| number(value, &range))
    }

    /// Reads a number, or the word `auto` as `Some(None)`.
    pub(crate) fn number_or_auto(
        &self,
        key: &str,
        range: RangeInclusive<usize>,
    ) -> Result<Option<Option<usize>>, ConfigError> {
        self.read(key, |value| match value.parse::<String>() {
            Ok(text) if text.trim().eq_ignore_ascii_case("auto") => Ok(None),
            _ => number(value, &range).map(Some).map_err(|rule| format!("{rule}, or auto")),
        })
    }

    pub(crate) fn power_of_two(
        &self,
        key: &str,
        most: usize,
    ) -> Result<Option<usize>, ConfigError> {
        self.read(key, |value| match number(value, &(0..=usize::MAX)) {
            Ok(0) => Err("it must be a power of two: the nearest is 1".into()),
            Ok(size) if size > most => Err(format!("it must be a power of two up to {most}")),
            Ok(size) if size.is_power_of_two() => Ok(size),
            Ok(size) => {
                let above = size.next_power_of_two();
                Err(format!("it must be a power of two: the nearest are {} and {above}", above / 2))
            }
            Err(_) => Err(format!("it must be a power of two from 1 to {most}")),
        })
    }

    /// Reads a list of names, or a single name. A key that is not set gives an empty list.
    pub(crate) fn names(&self, key: &str) -> Result<Vec<String>, ConfigError> {
        let names = self.read(key, |value| {
            let names: Result<_, _> = value.items().iter().map(Value::parse).collect();
            names.map_err(|_| "it must be a list of names, such as [count, report]".into())
        })?;
        Ok(names.unwrap_or_default())
    }

    pub(crate) fn seconds(&self, key: &str) -> Result<Option<Duration>, ConfigError> {
        self.read(key, |value| {
            let seconds = value.parse().ok().filter(|seconds| (0.001..=1e9).contains(seconds));
            let requirement = "it must be a number of seconds from 0.001 to 1000000000";
            seconds.map(Duration::from_secs_f64).ok_or_else(|| requirement.into())
        })
    }

    pub(crate) fn choice<T: Copy>(
        &self,
        key: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, ConfigError> {
        self.read(key, |value| {
            let text: String = value.parse().unwrap_or_default();
            let choice = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
            choice.map(|&(_, choice)| choice).ok_or_else(|| {
                let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
                format!("it must be one of {}", names.join(", "))
            })
        })
    }
}
