//! Looks host names up on threads of their own, since `getaddrinfo` blocks.

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc, thread};

use crate::{
    address::{Address, look_up},
    protocol::Token,
    shared::{Command, Shared},
};

/// A dial that waits for its address.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dial {
    pub(super) token: Token,
    pub(super) attempt: usize,
}

/// There is one thread at most for each address, however long a look-up hangs.
#[derive(Debug)]
pub(super) struct Resolver {
    look_up: fn(&str) -> io::Result<Vec<SocketAddr>>,
    waiting: BTreeMap<Address, Vec<Dial>>,
}

impl Resolver {
    pub(super) fn new() -> Self {
        Self { look_up, waiting: BTreeMap::new() }
    }

    /// Has a `Command::Resolved` follow.
    pub(super) fn start(
        &mut self,
        address: Address,
        dial: Dial,
        shared: &Arc<Shared>,
    ) -> io::Result<()> {
        if !self.waiting.contains_key(&address) {
            let (look_up, address, shared) = (self.look_up, address.clone(), shared.clone());
            thread::Builder::new().name("eyewall-lookup".into()).spawn(move || {
                let found = look_up(&address.to_string());
                // The endpoint may have stopped meanwhile.
                let _ = shared.command(Command::Resolved(address, found));
            })?;
        }
        self.waiting.entry(address).or_default().push(dial);
        Ok(())
    }

    pub(super) fn cancel(&mut self, token: Token) {
        self.waiting.values_mut().for_each(|dials| dials.retain(|dial| dial.token != token));
    }

    /// The dials that waited for `address`.
    pub(super) fn finish(&mut self, address: &Address) -> Vec<Dial> {
        self.waiting.remove(address).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use std::{
        sync::{Mutex, mpsc},
        time::{Duration, Instant},
    };

    use socket2::{Domain, Socket, Type};

    use super::*;
    use crate::{Builder, Engine};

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
        engine.running.as_mut().unwrap().resolver.look_up = ask_the_test;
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
        (0..2).for_each(|_| question(&mut engine).send(Ok(both.clone())).unwrap());
        await_connects(&mut engine, 3);
        assert_eq!((a.counters().restarts, QUESTIONS.lock().unwrap().len()), (1, 0));
    }
}
