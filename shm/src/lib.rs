//! Crash-safe zero-copy channels between processes.
