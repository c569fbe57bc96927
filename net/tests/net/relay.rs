//! A TCP forwarder that can pause, throttle and reset its connections.

use std::{
    io::{ErrorKind, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::Duration,
};

use socket2::SockRef;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Forward,
    /// Takes and passes on nothing, not even a hang-up.
    Pause,
    /// Reads little at a time, with random pauses.
    Throttle,
    /// Resets each connection after a random number of bytes below this, dropping what it holds.
    ResetWithin(usize),
    /// Drops all that the listening side sends.
    LoseAnswers,
    Stop,
}

pub struct Relay {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    thread: Option<JoinHandle<()>>,
}

struct State {
    mode: Mode,
    connections: Vec<Connection>,
    lost: usize,
}

/// The dialler's socket and the listener's, and for each the bytes that it has sent.
struct Connection {
    sockets: [TcpStream; 2],
    held: [Vec<u8>; 2],
    life: usize,
}

impl Relay {
    pub fn to(target: SocketAddr, mode: Mode) -> Self {
        let listener = TcpListener::bind((target.ip(), 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        if mode == Mode::Throttle {
            SockRef::from(&listener).set_recv_buffer_size(4096).unwrap();
        }
        let address = listener.local_addr().unwrap();
        let state = Arc::new(Mutex::new(State { mode, connections: Vec::new(), lost: 0 }));
        let shared = state.clone();
        let thread = thread::spawn(move || {
            let mut random = fastrand::Rng::with_seed(1);
            loop {
                let mut state = shared.lock().unwrap();
                if state.mode == Mode::Stop {
                    return;
                }
                state.accept(&listener, target, &mut random);
                let busy = state.forward(&mut random);
                let rests = !busy || (state.mode == Mode::Throttle && random.u32(..16) == 0);
                drop(state);
                if rests {
                    thread::sleep(Duration::from_micros(random.u64(..400)));
                }
            }
        });
        Self { address, state, thread: Some(thread) }
    }

    pub fn set(&self, mode: Mode) {
        self.state.lock().unwrap().mode = mode;
    }

    /// Resets every connection, and forwards the next ones.
    pub fn reset(&self) {
        let mut state = self.state.lock().unwrap();
        state.connections.clear();
        state.mode = Mode::Forward;
    }

    /// The bytes that `LoseAnswers` has dropped.
    pub fn lost(&self) -> usize {
        self.state.lock().unwrap().lost
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.set(Mode::Stop);
        self.thread.take().map(JoinHandle::join);
    }
}

impl State {
    fn accept(&mut self, listener: &TcpListener, target: SocketAddr, random: &mut fastrand::Rng) {
        let Ok((near, _)) = listener.accept() else { return };
        let Ok(far) = TcpStream::connect(target) else { return };
        for socket in [&near, &far] {
            socket.set_nonblocking(true).unwrap();
            socket.set_nodelay(true).unwrap();
            SockRef::from(socket).set_linger(Some(Duration::ZERO)).unwrap();
        }
        let life = match self.mode {
            Mode::ResetWithin(bytes) => random.usize(..bytes) >> random.u32(..6),
            _ => usize::MAX,
        };
        self.connections.push(Connection { sockets: [near, far], held: Default::default(), life });
    }

    fn forward(&mut self, random: &mut fastrand::Rng) -> bool {
        let (mut busy, mut buffer) = (false, [0; 1 << 14]);
        let blocked = |error: std::io::Error| error.kind() == ErrorKind::WouldBlock;
        self.connections.retain_mut(|Connection { sockets, held, life }| {
            (0..2).filter(|_| self.mode != Mode::Pause).all(|from| {
                if held[from].is_empty() {
                    let most = if self.mode == Mode::Throttle {
                        random.usize(1..4096)
                    } else {
                        buffer.len()
                    };
                    match sockets[from].read(&mut buffer[..most]) {
                        Ok(0) => return false,
                        Ok(len) if from == 1 && self.mode == Mode::LoseAnswers => self.lost += len,
                        Ok(len) => held[from].extend_from_slice(&buffer[..len]),
                        Err(error) => return blocked(error),
                    }
                }
                let len = held[from].len().min(*life);
                sockets[1 - from].write(&held[from][..len]).map_or_else(blocked, |len| {
                    held[from].drain(..len);
                    *life -= len;
                    busy = true;
                    *life > 0
                })
            })
        });
        busy
    }
}
