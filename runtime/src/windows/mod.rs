//! Windows for each key, in event time or in processing time.
//!
//! Say what a stream's key and time are with [`KeyedStream`], choose the [`Windows`], and add a bolt with
//! [`window_count`](crate::TopologyBuilder::window_count),
//! [`window_aggregate`](crate::TopologyBuilder::window_aggregate),
//! [`window_tuples`](crate::TopologyBuilder::window_tuples) or
//! [`window_join`](crate::TopologyBuilder::window_join). Event time needs
//! [timestamps](crate::Declarer::timestamps) upstream.
//!
//! ```
//! use std::time::Duration;
//!
//! use eyewall_runtime::{windows::*, *};
//!
//! #[derive(Tuple)]
//! struct Click<'a> {
//!     user: &'a str,
//!     time: Timestamp,
//! }
//!
//! fn clicks_per_minute<C>(topology: &mut TopologyBuilder, source: Declarer<C, Click<'static>>) -> Stream<str> {
//!     let clicks = source.timestamps(Duration::from_secs(5), |click| click.time).stream();
//!     let by_user = KeyedStream::event_time(&clicks, |click| click.user, |click| click.time);
//!     let minutes = Windows::tumbling(Duration::from_secs(60));
//!     let count = topology.window_count("count", &by_user, minutes, |user, window, count, out: &mut Output<str>| {
//!         out.emit(&format!("{}\t{user}\t{count}", window.start));
//!         Ok(())
//!     });
//!     count.executors(2).stream()
//! }
//! ```
//!
//! The end of the input closes every window, and a stop closes none. Open windows are
//! [keyed state](crate::KeyedState). A window fails its task if it is sent a tracked tuple, whose
//! replay it would count twice: use `topology.guarantee: exactly-once` instead of acks.
//!
//! These bolts use only the public API. To write another kind, start from
//! [`keeps_windows`](crate::Declarer::keeps_windows).

mod bolt;
mod by_count;
mod by_time;
mod declare;
mod functions;
mod keyed;
mod late;
mod pane;
mod shape;
mod stored;
mod streams;

pub use keyed::{KeyedStream, WindowKey};
pub use shape::{Window, Windows};
pub use streams::{Joined, Windowed};
