//! `main` and `unwrap` print an error with `Debug`, so that form of our errors is their message too.

use std::fmt;

use crate::{BuildError, ConfigError, ControlError, MetricError, RunError, spouts::SendError};

macro_rules! as_display {
    ($($error:ident $(<$generic:ident>)?),*) => {$(
        impl $(<$generic>)? fmt::Debug for $error $(<$generic>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )*};
}

as_display!(BuildError, ConfigError, ControlError, MetricError, RunError, SendError<M>);
