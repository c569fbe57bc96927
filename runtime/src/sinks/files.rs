//! A sink that publishes each line in a directory exactly once.

use std::{
    fmt,
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    time::{Duration, Instant, SystemTime},
};

use super::directory::{PartDirectory, SyncedPart, cannot};
use crate::{Bolt, Context, Drain, Flush, Key, KeyedState, Output, Result, StateRegistry};

const BUFFER_BYTES: usize = 64 << 10;

/// Writes each tuple as a line of a file, and publishes the files so that a reader sees each line
/// exactly once, whatever crashes.
///
/// A part is written under a name that begins with a dot. It is rolled when it is large or old
/// enough, or when the topology drains, and loses the dot once the next checkpoint is complete. It
/// never changes after that, and a reader may move or remove it. Its name is the component's and a
/// number that rises with the time, as in `out-1766751234567890`.
///
/// ```no_run
/// use std::time::Duration;
///
/// use eyewall_runtime::{Topology, sinks::FileSink, spouts::Lines};
///
/// let mut topology = Topology::builder("archive");
/// let lines = topology.spout("in", |task| Lines::follow(["app.log"], task)).stream();
/// let open = |task: &_| FileSink::open("archive", task).map(|sink| sink.roll_bytes(1 << 20));
/// topology.bolt("out", open).own_threads().shuffle(&lines);
/// ```
///
/// Without `topology.guarantee: exactly-once`, a part is published as soon as it is rolled, its age
/// is checked only at each [tick](crate::Declarer::tick), and a crash leaves it unpublished.
///
/// It waits for the disk at each checkpoint, so give it [threads of its own](crate::Declarer::own_threads).
/// Two topologies may share a directory only if their sinks have different names. In a run over
/// several hosts, all hosts must share it.
pub struct FileSink {
    directory: PartDirectory,
    task: Context,
    takes_checkpoints: bool,
    roll_bytes: u64,
    roll_after: Duration,
    open: Option<Part>,
    /// The parts that have been rolled, oldest first, and wait to be published.
    rolled: Vec<RolledPart>,
    /// Every part that is synced and not yet published, by its number. A task uses only numbers that
    /// are its own keys, so this can be split among any number of tasks.
    synced: KeyedState<u64, SyncedPart>,
    last_number: u64,
}

struct Part {
    number: u64,
    /// It is locked, so that a sink of another run cannot take it for one that a crash left behind.
    file: BufWriter<File>,
    len: u64,
    opened_at: Instant,
}

struct RolledPart {
    number: u64,
    /// The first checkpoint that holds all of it, once that has begun.
    checkpoint: Option<u64>,
}

impl FileSink {
    /// Writes into `directory`, which is made if need be. Parts roll at 128 MiB or after 10 s.
    ///
    /// # Errors
    ///
    /// If the directory cannot be made.
    pub fn open(directory: impl AsRef<Path>, task: &Context) -> Result<Self> {
        Ok(Self {
            directory: PartDirectory::open(directory.as_ref(), task)?,
            task: task.clone(),
            takes_checkpoints: task.is_exactly_once(),
            roll_bytes: 128 << 20,
            roll_after: Duration::from_secs(10),
            open: None,
            rolled: Vec::new(),
            synced: KeyedState::new(),
            last_number: 0,
        })
    }

    /// Rolls a part after the line that takes it to this size.
    #[must_use]
    pub fn roll_bytes(self, bytes: u64) -> Self {
        Self { roll_bytes: bytes, ..self }
    }

    /// Rolls a part at the first checkpoint that finds it this old. With zero, every checkpoint
    /// publishes all that was written before it.
    #[must_use]
    pub fn roll_after(self, age: Duration) -> Self {
        Self { roll_after: age, ..self }
    }

    fn owns(&self, number: u64) -> bool {
        Key::of(number).task_index(self.task.task_count()) == self.task.task_index()
    }

    #[cold]
    fn open_part(&mut self) -> Result<Part> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let mut number = now.max(self.last_number + 1);
        // The clock may have been set back since an earlier run.
        while !self.owns(number) || self.directory.has(number) {
            number += 1;
        }
        self.last_number = number;
        let file = BufWriter::with_capacity(BUFFER_BYTES, self.directory.create(number)?);
        Ok(Part { number, file, len: 0, opened_at: Instant::now() })
    }

    /// Makes all that has been written to the open part durable.
    fn sync_open_part(&mut self) -> Result {
        let Some(Part { number, file, len, .. }) = &mut self.open else { return Ok(()) };
        let (number, len) = (*number, *len);
        self.directory.check_is_there(number)?;
        if self.synced.get(number).is_none_or(|part| part.len != len) {
            let synced = file.flush().and_then(|()| file.get_ref().sync_data());
            synced.map_err(cannot("write", &self.directory.hidden_path(number)))?;
            if self.synced.insert(number, self.directory.describe(len)).is_none() {
                self.directory.sync()?;
            }
        }
        Ok(())
    }

    #[cold]
    fn roll(&mut self) -> Result {
        self.sync_open_part()?;
        if let Some(part) = self.open.take() {
            self.rolled.push(RolledPart { number: part.number, checkpoint: None });
        }
        if self.takes_checkpoints { Ok(()) } else { self.publish(self.rolled.len()) }
    }

    fn roll_if_old(&mut self) -> Result {
        let is_old = |part: &Part| part.opened_at.elapsed() >= self.roll_after;
        if self.open.as_ref().is_some_and(is_old) { self.roll() } else { Ok(()) }
    }

    /// Publishes the oldest `count` of the rolled parts.
    fn publish(&mut self, count: usize) -> Result {
        for RolledPart { number, .. } in self.rolled.drain(..count).collect::<Vec<_>>() {
            self.directory.publish(number)?;
            self.synced.remove(number);
        }
        // The next checkpoint no longer lists these parts, so their new names must last.
        if count > 0 { self.directory.sync() } else { Ok(()) }
    }
}

impl Bolt for FileSink {
    type In = str;
    type Out = ();

    fn execute(&mut self, line: &str, _: &mut Output<()>) -> Result {
        let part = match &mut self.open {
            Some(part) => part,
            None => {
                let part = self.open_part()?;
                self.open.insert(part)
            }
        };
        part.len += line.len() as u64 + 1;
        let Part { number, len, .. } = *part;
        let written =
            part.file.write_all(line.as_bytes()).and_then(|()| part.file.write_all(b"\n"));
        if let Err(error) = written {
            return Err(cannot("write", &self.directory.hidden_path(number))(error).into());
        }
        if len >= self.roll_bytes { self.roll() } else { Ok(()) }
    }

    fn tick(&mut self, _: &mut Output<()>) -> Result {
        self.roll_if_old()
    }

    fn flush(&mut self, why: Drain, _: &mut Output<()>) -> Result<Flush> {
        if why == Drain::Rebalance {
            self.roll()?;
        }
        Ok(Flush::Done)
    }

    fn finish(&mut self, _: Drain, _: &mut Output<()>) -> Result {
        self.roll()
    }

    fn keyed_state(&mut self, states: &mut StateRegistry) {
        states.add("unpublished parts", &mut self.synced);
    }

    fn prepare_checkpoint(&mut self, checkpoint: u64) -> Result {
        self.roll_if_old()?;
        for part in &mut self.rolled {
            part.checkpoint.get_or_insert(checkpoint);
        }
        self.sync_open_part()
    }

    fn commit_checkpoint(&mut self, checkpoint: u64) -> Result {
        let is_complete = |part: &RolledPart| part.checkpoint.is_some_and(|it| it <= checkpoint);
        self.publish(self.rolled.partition_point(is_complete))
    }

    /// Publishes what the restored checkpoint holds, and removes what was written after it. A part
    /// that it lists and that is no longer hidden was published before the crash.
    fn recover(&mut self, _: u64) -> Result {
        for (&number, part) in self.synced.iter() {
            self.directory.check_is_not_elsewhere(number, part)?;
        }
        for number in self.directory.hidden_parts()? {
            if self.owns(number) {
                self.directory.recover(number, self.synced.get(number))?;
            }
        }
        self.synced.clear();
        // The process that died may have renamed a part and not synced its name.
        self.directory.sync()
    }
}

impl fmt::Debug for FileSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSink")
            .field("directory", &self.directory.path())
            .finish_non_exhaustive()
    }
}
