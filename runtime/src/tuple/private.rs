//! Keeps the hidden items of `Tuple` to this crate.

/// No other crate can name this type, so none can override or call an item that takes it.
#[derive(Clone, Copy, Debug)]
pub struct Private;
