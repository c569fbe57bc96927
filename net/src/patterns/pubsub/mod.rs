//! Messages for whoever has subscribed to a prefix of their topic.
//!
//! A subscription is in force when [`Subscriber::subscribe`] returns, so nobody has to sleep before
//! publishing. Nothing is dropped in silence: a subscriber that falls behind either holds the publisher
//! back or is told how many messages it has missed, as it [chose](WhenFull).
//!
//! ```
//! use std::time::Duration;
//! use eyewall_net::pubsub::{Delivery, Publisher, Subscriber, WhenFull};
//!
//! let mut publisher = Publisher::bind("127.0.0.1:0")?;
//! let mut subscriber = Subscriber::connect(publisher.local_addr(), WhenFull::Wait)?;
//! subscriber.subscribe(b"weather.", Duration::from_secs(30))?;
//!
//! publisher.send(b"sport.chess", b"a draw")?;
//! publisher.send(b"weather.oslo", b"snow")?;
//!
//! let Delivery::Message(message) = subscriber.recv()? else { panic!("it chose to miss nothing") };
//! assert_eq!((message.topic(), &*message), (&b"weather.oslo"[..], &b"snow"[..]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod format;
mod publisher;
mod subscriber;
mod subscription;

pub use self::{
    format::{MAX_PREFIXES, MAX_TOPIC, WhenFull},
    publisher::Publisher,
    subscriber::{Delivery, Publication, Subscriber},
};
