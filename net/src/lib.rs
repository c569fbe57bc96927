//! A lossless message transport over TCP.
