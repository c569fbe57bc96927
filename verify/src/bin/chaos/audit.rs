//! The record of what was sent and what arrived. It depends on no lane and no worker's memory.

use std::{
    collections::BTreeSet,
    fs::{self, File, OpenOptions},
    io,
    os::unix::{fs::FileExt, net::UnixDatagram},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread::{self, JoinHandle},
};

use eyewall_runtime::{Context, Result};

/// The most arrivals in one datagram.
pub const BATCH: usize = 128;
/// Stands for a tuple whose payload was not its number's.
const CORRUPT: u64 = u64::MAX;

pub fn folder(task: &Context) -> Result<PathBuf> {
    Ok(task.config().get("chaos.dir")?.ok_or("chaos.dir is not set")?)
}

/// Returns the spout's position: it has finished with every number below it.
pub struct Position {
    file: File,
    end: PathBuf,
}

impl Position {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        let file = options.read(true).write(true).create(true).open(folder.join("position"))?;
        file.set_len(8)?;
        Ok(Self { file, end: folder.join("end") })
    }

    pub fn read(&self) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.file.read_exact_at(&mut bytes, 0).map(|()| u64::from_le_bytes(bytes))
    }

    pub fn write(&self, position: u64) -> Result {
        Ok(self.file.write_all_at(&position.to_le_bytes(), 0)?)
    }

    pub fn is_ending(&self) -> bool {
        self.end.exists()
    }
}

/// Sends a bolt's arrivals to the audit.
pub struct Witness {
    socket: UnixDatagram,
    untold: Vec<u8>,
}

impl Witness {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let socket = UnixDatagram::unbound()?;
        socket.connect(folder.join("audit"))?;
        Ok(Self { socket, untold: Vec::new() })
    }

    /// `None` stands for a corrupt tuple.
    pub fn note(&mut self, number: Option<u64>) {
        self.untold.extend(number.unwrap_or(CORRUPT).to_le_bytes());
    }

    pub fn tell(&mut self) -> io::Result<()> {
        if !self.untold.is_empty() {
            self.socket.send(&self.untold)?;
            self.untold.clear();
        }
        Ok(())
    }
}

#[derive(Default)]
struct Arrivals {
    /// Every number below this has arrived, and so have those `ahead`.
    complete: u64,
    ahead: BTreeSet<u64>,
    corrupt: u64,
}

impl Arrivals {
    fn add(&mut self, number: u64) {
        if number == CORRUPT {
            self.corrupt += 1;
        } else if number >= self.complete {
            self.ahead.insert(number);
        }
        while self.ahead.remove(&self.complete) {
            self.complete += 1;
        }
    }
}

pub struct Verdict {
    pub sent: u64,
    pub lost: u64,
    pub corrupt: u64,
}

pub struct Audit {
    position: Position,
    own: Witness,
    /// Only the listening thread writes this counter, and it publishes no other data.
    arrived: Arc<AtomicU64>,
    listener: JoinHandle<io::Result<Arrivals>>,
}

impl Audit {
    pub fn start(folder: &Path) -> io::Result<Self> {
        let socket = UnixDatagram::bind(folder.join("audit"))?;
        let arrived = Arc::<AtomicU64>::default();
        let count = arrived.clone();
        let listener = thread::spawn(move || {
            let (mut arrivals, mut bytes) = (Arrivals::default(), [0; 8 * BATCH]);
            while let len @ 1.. = socket.recv(&mut bytes)? {
                let numbers = bytes[..len].as_chunks().0.iter();
                numbers.for_each(|&number| arrivals.add(u64::from_le_bytes(number)));
                count.store(arrivals.complete + arrivals.ahead.len() as u64, Ordering::Relaxed);
            }
            Ok(arrivals)
        });
        Ok(Self {
            position: Position::open(folder)?,
            own: Witness::open(folder)?,
            arrived,
            listener,
        })
    }

    /// How many different numbers have arrived.
    pub fn arrived(&self) -> u64 {
        self.arrived.load(Ordering::Relaxed)
    }

    /// Tells the spout to finish.
    pub fn end_input(&self) -> io::Result<()> {
        fs::write(&self.position.end, "")
    }

    pub fn close(self) -> io::Result<Verdict> {
        self.own.socket.send(&[])?;
        let Arrivals { complete, ahead, corrupt } =
            self.listener.join().expect("the listener does not panic")?;
        let sent = self.position.read()?;
        let lost = sent.saturating_sub(complete) - ahead.range(..sent).count() as u64;
        Ok(Verdict { sent, lost, corrupt })
    }
}
