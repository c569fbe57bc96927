//! A lane's bytes as a stream, for a transport that mirrors them into another lane.
//!
//! A [`Tap`] stands in for the reader of one lane, and a [`Feed`] for the writer of another of the
//! same capacity. A *position* counts the bytes that the first lane has held. The transport moves
//! bytes forward, cut wherever it likes, and carries the feed's [`limit`](Feed::limit) back.
//!
//! | Step | Writer's side | Reader's side |
//! | --- | --- | --- |
//! | Look for news, and wait on the transport's doorbell if there is none | [`Tap::follow`] | [`Feed::follow`] |
//! | Move bytes forward, up to the last limit that came back | [`Tap::bytes`] | [`Feed::write`] |
//! | Move the limit back, and free the bytes a capacity before it | [`Tap::release`] | [`Feed::limit`] |
//! | Pass on that one end has left | [`Tap::close`] | [`Feed::close`] |
//!
//! The first limit is the capacity. A feed checks all that it is given, so the bytes may come from
//! an untrusted peer. `examples/transport.rs` carries a lane over a TCP connection in this way.
//!
//! ```
//! use eyewall_ring::{Doorbell, Look, lane::{Builder, mirror::{Feed, Tap}}};
//!
//! let transport = Doorbell::new();
//! let (mut writer, mut tap) = Tap::new(Builder::new(4096), &transport)?;
//! let (mut feed, mut reader) = Feed::new(Builder::new(4096), &transport)?;
//!
//! writer.send(b"hello")?;
//! tap.follow(Look::Batches);
//! feed.write(tap.bytes(feed.received(), usize::MAX))?;
//! assert_eq!(&*reader.recv()?, b"hello");
//!
//! feed.follow(Look::Everything);
//! tap.release(feed.limit() - 4096)?;
//! assert_eq!(tap.released(), tap.written());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod feed;
mod tap;
mod walk;

pub use feed::Feed;
pub use tap::Tap;
