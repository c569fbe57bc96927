//! Tests that hold Eyewall to its promises. The loom models are the packages in `models`.
