//! The README and the manual agree with the product, and with each other.

mod commands;
mod examples;
mod keys;
mod links;
mod manifest;
mod metrics;
mod page;
