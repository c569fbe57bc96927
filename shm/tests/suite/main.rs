//! Tests of the public API, between real processes where that matters.

mod child;
mod mesh;
