//! Typed stream processing in Apache Storm's model.
