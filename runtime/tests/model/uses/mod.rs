//! What people write against the API, each in full.

mod async_calls;
mod constructor;
mod fed_spout;
mod join;
mod own_tuples;
mod saved_count;
mod testing;
mod two_topologies;
mod window;
