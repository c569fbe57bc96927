//! The side that publishes.

use std::{
    fmt,
    net::SocketAddr,
    time::{Duration, Instant},
};

use eyewall_ring::{Gone, Interest, lane::SendError};

use super::{
    format::{MAX_TOPIC, SKIP_WHEN_FULL},
    subscription::{RESERVE, Subscription},
};
use crate::{
    Error,
    session::{Builder, Multiplexer, SessionId, Step},
    settings::Pattern,
};

/// Sends each message to the [`Subscriber`](super::Subscriber)s that have a prefix of its topic.
///
/// It looks at every subscriber for each message, and copies the message into each lane that wants it.
/// The [module](super) has an example.
///
/// It reads its subscribers' lanes only during its own calls. Until the next one, subscribers that have
/// left count against [`max_sessions`](Builder::max_sessions), and each subscriber can make only
/// [a lane's worth of changes](super::Subscriber::subscribe). So a publisher that is silent for long
/// should call [`subscribers`](Self::subscribers) now and then.
#[derive(Debug)]
pub struct Publisher {
    sessions: Multiplexer,
    subscriptions: Vec<Subscription>,
    /// One call reads at most so many messages for each subscriber.
    read_limit: usize,
}

impl Publisher {
    /// Listens on `address`, as [`Listener::bind`](crate::session::Listener::bind) does.
    ///
    /// # Errors
    ///
    /// Those of that function.
    pub fn bind(address: impl fmt::Display) -> Result<Self, Error> {
        Self::bind_with(address, Builder::new())
    }

    /// Like [`bind`](Self::bind), with settings.
    ///
    /// # Errors
    ///
    /// Those of [`bind`](Self::bind).
    pub fn bind_with(address: impl fmt::Display, settings: Builder) -> Result<Self, Error> {
        let interest = Interest::DATA | Interest::SPACE;
        let sessions = Multiplexer::bind(address, settings.pattern(Pattern::Topics), interest)?;
        // Sessions take turns, and a lane holds far fewer messages than bytes. So a call that reaches
        // this limit has read all that had arrived when it began.
        let read_limit = sessions.capacity;
        Ok(Self { sessions, subscriptions: Vec::new(), read_limit })
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.sessions.listener.local_addr()
    }

    /// How many subscribers a message with this topic would go to now.
    ///
    /// Like a send, this also lets go of subscribers that have left, and tells those that have caught
    /// up what they missed. A publisher that is silent for long should call it now and then.
    pub fn subscribers(&mut self, topic: &[u8]) -> usize {
        // If the engine has stopped, there are none.
        let _ = self.update();
        self.subscriptions.iter().filter(|subscription| subscription.matches(topic)).count()
    }

    /// Waits until `topic` has `count` subscribers or more, but no longer than `timeout`. Returns
    /// whether it has.
    pub fn wait_for_subscribers(&mut self, topic: &[u8], count: usize, timeout: Duration) -> bool {
        let deadline = Instant::now().checked_add(timeout);
        let waiter = self.sessions.waiter();
        waiter.wait(deadline, || (self.subscribers(topic) >= count).then_some(())).is_some()
    }

    /// Waits until `topic` has `count` subscribers or more, from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancel has no effect.
    pub async fn wait_for_subscribers_async(&mut self, topic: &[u8], count: usize) {
        let waiter = self.sessions.waiter();
        waiter.wait_async(|| (self.subscribers(topic) >= count).then_some(())).await;
    }

    /// Like [`send`](Self::send), if no subscriber has to be waited for.
    ///
    /// # Errors
    ///
    /// [`SendError::Full`], and those of [`send`](Self::send).
    #[inline]
    pub fn try_send(&mut self, topic: &[u8], body: &[u8]) -> Result<(), SendError> {
        self.poll_send(topic, body).unwrap_or(Err(SendError::Full))
    }

    /// Publishes a message. It first waits until each subscriber that wants the message, and chose to
    /// be waited for, has room. A call that fails has sent it to nobody.
    ///
    /// # Errors
    ///
    /// [`SendError::TooLarge`] for a topic of more than [`MAX_TOPIC`] bytes, or for a topic and a body
    /// of more than half of the [capacity](Builder::capacity) less 48 bytes. [`SendError::Gone`] if the
    /// kernel has failed the engine.
    #[inline]
    pub fn send(&mut self, topic: &[u8], body: &[u8]) -> Result<(), SendError> {
        self.send_timeout(topic, body, Duration::MAX)
    }

    /// Like [`send`](Self::send), but gives up after `timeout`.
    ///
    /// # Errors
    ///
    /// [`SendError::TimedOut`], and those of [`send`](Self::send).
    #[inline]
    pub fn send_timeout(
        &mut self,
        topic: &[u8],
        body: &[u8],
        timeout: Duration,
    ) -> Result<(), SendError> {
        let sent = self.poll_send(topic, body).or_else(|| {
            let deadline = Instant::now().checked_add(timeout);
            self.sessions.waiter().wait(deadline, || self.poll_send(topic, body))
        });
        sent.unwrap_or(Err(SendError::TimedOut))
    }

    /// Like [`send`](Self::send), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has sent the message to nobody.
    ///
    /// # Errors
    ///
    /// Those of [`send`](Self::send).
    pub async fn send_async(&mut self, topic: &[u8], body: &[u8]) -> Result<(), SendError> {
        self.sessions.waiter().wait_async(|| self.poll_send(topic, body)).await
    }

    /// Tells each subscriber what it has missed, ends the sessions, and waits until the subscribers
    /// have received everything. They need not have read it.
    ///
    /// It does not wait for a subscriber that chose [`Skip`](super::WhenFull::Skip) and has no
    /// connection. If that one is alive, it gets [`Gone::Died`] in place of the rest.
    ///
    /// # Errors
    ///
    /// Those of [`Listener::close`](crate::session::Listener::close).
    pub fn close(self, timeout: Duration) -> Result<(), Error> {
        self.finish().close(timeout)
    }

    /// Like [`close`](Self::close), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancel drops the publisher, so what has not been sent by then never is.
    ///
    /// # Errors
    ///
    /// Those of [`close`](Self::close).
    pub async fn close_async(self, timeout: Duration) -> Result<(), Error> {
        self.finish().close_async(timeout).await
    }

    fn finish(mut self) -> Multiplexer {
        // If the engine has stopped, the close reports that.
        let _ = self.update();
        for subscription in &mut self.subscriptions {
            subscription.report_missed(&mut self.sessions.outlet(subscription.session).writer);
        }
        self.sessions
    }

    #[inline]
    fn poll_send(&mut self, topic: &[u8], body: &[u8]) -> Option<Result<(), SendError>> {
        let len = topic.len() + body.len();
        let limit = (self.sessions.capacity - RESERVE) / 2;
        if topic.len() > MAX_TOPIC {
            return Some(Err(SendError::TooLarge { len: topic.len(), limit: MAX_TOPIC }));
        }
        if len > limit {
            return Some(Err(SendError::TooLarge { len, limit }));
        }
        if let Err(gone) = self.update() {
            return Some(Err(SendError::Gone(gone)));
        }
        for subscription in &self.subscriptions {
            if subscription.blocks(
                &mut self.sessions.outlet(subscription.session).writer,
                topic,
                len,
            ) {
                return None;
            }
        }
        for subscription in self.subscriptions.iter_mut().filter(|it| it.matches(topic)) {
            subscription.deliver(
                &mut self.sessions.outlet(subscription.session).writer,
                topic,
                body,
            );
        }
        Some(Ok(()))
    }

    /// Takes in every subscription that the engine has received. Each send does so first, which is why
    /// a subscription is in force as soon as the engine has acknowledged it.
    #[inline]
    fn update(&mut self) -> Result<(), Gone> {
        let mut messages = 0;
        while let Some(step) = self.sessions.step() {
            match step {
                Step::Opened(session) => {
                    self.subscriptions.push(Subscription::new(session));
                    messages = 0;
                }
                Step::Message(session) => {
                    self.read_message(session);
                    messages += 1;
                    if messages > self.subscriptions.len() * self.read_limit {
                        // A subscriber is sending without end. Nobody else will ring for the rest.
                        self.sessions.waiter().doorbell.ring();
                        break;
                    }
                }
                Step::Ended(session, _) => self.subscriptions.retain(|it| it.session != session),
                Step::Stopped => return Err(Gone::Died),
            }
        }
        for subscription in &mut self.subscriptions {
            subscription
                .report_missed_if_caught_up(&mut self.sessions.outlet(subscription.session).writer);
        }
        Ok(())
    }

    #[cold]
    fn read_message(&mut self, session: SessionId) {
        let index = self.subscriptions.iter().position(|it| it.session == session);
        let index = index.expect("each session has a subscription");
        let (message, ..) = self.sessions.take(session);
        let tag = message.tag();
        let is_allowed = self.subscriptions[index].apply(tag, &message);
        drop(message);
        if tag == SKIP_WHEN_FULL {
            self.sessions.set_best_effort(session);
        }
        if !is_allowed {
            self.sessions.expel(session, "a message that a subscriber may not send");
            self.subscriptions.remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        pin::pin,
        sync::{Arc, mpsc},
        task::{Context, Wake, Waker},
    };

    use super::*;
    use crate::pubsub::{Subscriber, WhenFull};

    struct Signal(mpsc::Sender<()>);

    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            let _ = self.0.send(());
        }
    }

    /// No network is sure to outrun a publisher, so a low limit stands in for a subscriber that does.
    #[test]
    fn a_flood_of_subscriptions_ends_a_call_and_the_rest_still_wakes_the_publisher() {
        let patience = Duration::from_secs(30);
        let mut publisher = Publisher::bind("127.0.0.1:0").unwrap();
        publisher.read_limit = 2;
        let mut subscriber = Subscriber::connect(publisher.local_addr(), WhenFull::Wait).unwrap();
        for prefix in 0..60 {
            subscriber.subscribe(&[prefix], patience).unwrap();
        }
        assert_eq!(publisher.subscribers(&[0]), 1);
        assert_eq!(publisher.subscribers(&[59]), 0);

        let (signal, wake_ups) = mpsc::channel();
        let waker = Waker::from(Arc::new(Signal(signal)));
        let mut waiting = pin!(publisher.wait_for_subscribers_async(&[59], 1));
        while waiting.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
            wake_ups.try_recv().expect("the publisher sleeps on messages that it has not read");
        }
    }
}
