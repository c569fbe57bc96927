//! What people write against the API, each in full.

mod async_calls;
mod closures;
mod constructor;
mod fed_spout;
mod join;
mod own_tuples;
mod saved_count;
mod testing;
mod two_topologies;
mod window;
