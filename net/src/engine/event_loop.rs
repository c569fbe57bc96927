//! The engine's turn, and the thread that takes turns for an endpoint.

use std::{
    fmt, io, mem,
    sync::{Arc, mpsc},
    task::Waker,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use eyewall_ring::{Interest, Look, Wait};

use super::{command::Answer, dispatch::Dispatcher, idle::IdleStrategy, shared::Shared};
use crate::{Error, protocol::Goal, settings::Settings};

/// The working part of an [`Endpoint`](crate::Endpoint), for a caller that drives it.
///
/// That saves each message a hand-over between threads on both sides. Nothing moves between turns,
/// so take one at least every few seconds, and do not block on a lane from this thread. An engine
/// stays on the thread that made it. It stops when it or its endpoint is dropped.
///
/// ```
/// use std::time::Duration;
/// use eyewall_net::{Builder, lane};
///
/// let (near, mut engine) = Builder::new("near").bind_driven()?;
/// let far = Builder::new("far").bind()?;
/// near.connect("far", far.local_addr())?;
/// let mut reader = near.reader("far", 1, lane::Builder::new(4096))?;
/// far.writer("near", 1, lane::Builder::new(4096))?.send(b"hello")?;
///
/// loop {
///     engine.turn(Duration::from_secs(1))?;
///     if let Ok(message) = reader.try_recv() {
///         assert_eq!(&*message, b"hello");
///         break;
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Engine {
    shared: Arc<Shared>,
    /// `None` once the engine has stopped.
    dispatcher: Option<Dispatcher>,
    idle: IdleStrategy,
    /// Ends a sleep in the driver.
    waker: Waker,
}

impl Engine {
    pub(crate) fn new(settings: Settings) -> Result<Self, Error> {
        let now = Instant::now();
        let dispatcher = Dispatcher::new(settings, now)?;
        Ok(Self {
            shared: dispatcher.shared.clone(),
            waker: dispatcher.shared.alarm.clone().into(),
            dispatcher: Some(dispatcher),
            idle: IdleStrategy::new(now),
        })
    }

    /// Starts an engine on a thread of its own, which ends when the engine stops.
    pub(crate) fn spawn(settings: Settings) -> Result<(Arc<Shared>, JoinHandle<()>), Error> {
        let (report, started) = mpsc::sync_channel(1);
        let wait = settings.wait;
        // An io_uring belongs to the thread that makes it.
        let run = move || match Self::new(settings) {
            Ok(engine) => {
                let _ = report.send(Ok(engine.shared()));
                engine.run(wait);
            }
            Err(error) => _ = report.send(Err(error)),
        };
        let thread = thread::Builder::new().name("eyewall-net".into()).spawn(run);
        let thread = thread.map_err(|error| Error::io("start the endpoint's thread", error))?;
        let shared = started.recv().map_err(|_| Error::Stopped)??;
        Ok((shared, thread))
    }

    /// Sends what has been written and receives what has arrived. If there is nothing to do it
    /// waits for something, but no longer than `timeout`. Returns whether anything happened.
    ///
    /// # Errors
    ///
    /// [`Error::Stopped`] once the endpoint is closed or dropped. [`Error::Driver`] if the kernel
    /// fails the driver, which stops the engine.
    pub fn turn(&mut self, timeout: Duration) -> Result<bool, Error> {
        let dispatcher = self.dispatcher.as_mut().ok_or(Error::Stopped)?;
        let turned = turn(dispatcher, &mut self.idle, &self.waker, timeout);
        if dispatcher.is_stopping || turned.is_err() {
            self.dispatcher = None;
        }
        turned.map_err(|error| Error::Driver(self.shared.driver, error))
    }

    /// Does what [`Endpoint::flush`](crate::Endpoint::flush) does, and takes turns meanwhile.
    ///
    /// # Errors
    ///
    /// Those of that method, and of [`turn`](Self::turn).
    pub fn flush(&mut self, peer: &str, timeout: Duration) -> Result<(), Error> {
        let answer = self.shared.flush(self.shared.peer(peer)?, Goal::Received, timeout)?;
        self.turn_until(&answer)
    }

    /// Does what [`Endpoint::drain`](crate::Endpoint::drain) does, and takes turns meanwhile.
    ///
    /// # Errors
    ///
    /// Those of that method, and of [`turn`](Self::turn).
    pub fn drain(&mut self, peer: &str, timeout: Duration) -> Result<(), Error> {
        let answer = self.shared.flush(self.shared.peer(peer)?, Goal::Read, timeout)?;
        self.turn_until(&answer)
    }

    /// Does what [`Endpoint::close`](crate::Endpoint::close) does, and takes turns meanwhile.
    ///
    /// # Errors
    ///
    /// Those of that method, and of [`turn`](Self::turn).
    pub fn close(mut self, timeout: Duration) -> Result<(), Error> {
        let answer = self.shared.close(timeout)?;
        self.turn_until(&answer)
    }

    pub(crate) fn shared(&self) -> Arc<Shared> {
        self.shared.clone()
    }

    fn turn_until(&mut self, answer: &Answer) -> Result<(), Error> {
        loop {
            self.turn(Duration::MAX)?;
            if let Some(result) = answer.try_take() {
                return result;
            }
        }
    }

    fn run(mut self, wait: Wait) {
        loop {
            let sleeps = match wait {
                Wait::Spin | Wait::Yield => false,
                Wait::Sleep => true,
                _ => self.idle.should_sleep(),
            };
            match self.turn(if sleeps { Duration::MAX } else { Duration::ZERO }) {
                Ok(true) => {}
                Ok(false) if sleeps => {}
                Ok(false) if wait == Wait::Spin => std::hint::spin_loop(),
                Ok(false) => thread::yield_now(),
                Err(Error::Stopped) => return,
                Err(error) => return tracing::error!("the endpoint has stopped: {error}"),
            }
        }
    }
}

fn turn(
    dispatcher: &mut Dispatcher,
    idle: &mut IdleStrategy,
    waker: &Waker,
    timeout: Duration,
) -> io::Result<bool> {
    let now = Instant::now();
    let counters = &dispatcher.shared.counters;
    let mut look = idle.begin_turn(now, counters.bytes_sent.get() + counters.bytes_received.get());
    let mut has_work = dispatcher.handle_commands(now);
    if dispatcher.is_stopping {
        look = Look::Everything;
        dispatcher.protocol.acknowledge_all();
    }
    dispatcher.protocol.handle_time(now);
    dispatcher.handle_outputs();
    has_work |= dispatcher.protocol.transmit(now, look, &mut dispatcher.network);
    if look == Look::Everything {
        idle.record_close_look(now, has_work);
    }
    has_work |= dispatcher.answer_requests(now);

    let mut sleep = Duration::ZERO;
    if !has_work && !timeout.is_zero() {
        let end_of_nap = idle.end_of_nap(now);
        let look = if end_of_nap.is_some() { Look::Batches } else { Look::Everything };
        dispatcher.protocol.doorbell().register(Interest::DATA | Interest::SPACE, look, waker);
        has_work = dispatcher.protocol.transmit(now, look, &mut dispatcher.network);
        if !has_work {
            let deadline = dispatcher.deadline();
            let until = end_of_nap.map_or(deadline, |end| end.min(deadline));
            sleep = until.saturating_duration_since(now).min(timeout);
            dispatcher.shared.counters.sleeps.add(1);
        }
    }
    has_work |= dispatcher.network.poll(&mut dispatcher.protocol, sleep, now)?;
    dispatcher.handle_outputs();
    idle.end_turn(has_work);
    Ok(has_work)
}

impl Drop for Engine {
    fn drop(&mut self) {
        // A forked child shares its parent's sockets, and has none of its io_uring.
        if self.shared.is_inherited() {
            mem::forget(self.dispatcher.take());
        }
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("name", &self.shared.name).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::{net::SocketAddr, sync::Mutex};

    use socket2::{Domain, Socket, Type};

    use super::*;
    use crate::Builder;

    type Answer = io::Result<Vec<SocketAddr>>;

    /// Each look-up waits until the test answers it.
    static QUESTIONS: Mutex<Vec<mpsc::Sender<Answer>>> = Mutex::new(Vec::new());

    fn ask_the_test(address: &str) -> Answer {
        assert_eq!(address, "moving.test:1");
        let (question, answer) = mpsc::channel();
        QUESTIONS.lock().unwrap().push(question);
        answer.recv().unwrap()
    }

    fn turn_until<T>(engine: &mut Engine, mut found: impl FnMut() -> Option<T>) -> T {
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            engine.turn(Duration::from_millis(1)).unwrap();
            match found() {
                Some(found) => return found,
                None => assert!(Instant::now() < deadline, "it never happened"),
            }
        }
    }

    #[test]
    fn a_name_is_looked_up_for_each_dial_and_holds_up_nothing() {
        let (a, mut engine) = Builder::new("a").bind_driven().unwrap();
        engine.dispatcher.as_mut().unwrap().resolver.look_up = ask_the_test;
        let [old, new, other] = ["b", "b", "c"].map(|name| Builder::new(name).bind().unwrap());
        let question = |engine: &mut _| turn_until(engine, || QUESTIONS.lock().unwrap().pop());
        let await_connects = |engine: &mut _, count| {
            turn_until(engine, || (a.counters().connects == count).then_some(()));
        };

        a.connect("b", "moving.test:1").unwrap();
        let slow = question(&mut engine);
        a.connect("c", other.local_addr()).unwrap();
        await_connects(&mut engine, 1);
        slow.send(Err(io::ErrorKind::NotFound.into())).unwrap();
        question(&mut engine).send(Ok(vec![old.local_addr()])).unwrap();
        await_connects(&mut engine, 2);

        // The name moves, and its first address is one where nothing listens.
        drop(old);
        let deaf = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        deaf.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
        let both = vec![deaf.local_addr().unwrap().as_socket().unwrap(), new.local_addr()];
        for _ in 0..2 {
            question(&mut engine).send(Ok(both.clone())).unwrap();
        }
        await_connects(&mut engine, 3);
        assert_eq!((a.counters().restarts, QUESTIONS.lock().unwrap().len()), (1, 0));
    }
}
