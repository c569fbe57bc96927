//! A sink that publishes each line in a directory exactly once.

use std::{
    fmt,
    fs::{self, File, OpenOptions, TryLockError},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant, SystemTime},
};

use crate::{Bolt, Context, Drain, Flush, Key, KeyedState, KeyedStates, Output, Result, state};

const BUFFER_BYTES: usize = 64 << 10;
/// How long to wait for the lock on a part. A worker that was killed holds it until it has gone.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);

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
/// Two topologies may share a directory only if their sinks have different names.
pub struct FileSink {
    directory: PathBuf,
    /// What the names of this component's parts begin with.
    prefix: String,
    task: Context,
    takes_checkpoints: bool,
    roll_bytes: u64,
    roll_after: Duration,
    open: Option<Part>,
    /// The parts that have been rolled, oldest first, and wait to be published.
    rolled: Vec<RolledPart>,
    /// The synced length of every part that is not yet published, by its number. A task uses only
    /// numbers that are its own keys, so this can be split among any number of tasks.
    lengths: KeyedState<u64, u64>,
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
        let directory = directory.as_ref();
        let make = || {
            let directory = std::path::absolute(directory)?;
            state::make_directories_with_mode(&directory, 0o777)?;
            Ok(directory)
        };
        Ok(Self {
            directory: make().map_err(cannot("make", directory))?,
            prefix: state::file_name(task.component()) + "-",
            task: task.clone(),
            takes_checkpoints: task.is_exactly_once(),
            roll_bytes: 128 << 20,
            roll_after: Duration::from_secs(10),
            open: None,
            rolled: Vec::new(),
            lengths: KeyedState::new(),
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

    fn published_path(&self, number: u64) -> PathBuf {
        self.directory.join(format!("{}{number}", self.prefix))
    }

    fn hidden_path(&self, number: u64) -> PathBuf {
        self.directory.join(format!(".{}{number}", self.prefix))
    }

    fn owns(&self, number: u64) -> bool {
        Key::of(number).task_index(self.task.task_count()) == self.task.task_index()
    }

    #[cold]
    fn open_part(&mut self) -> Result<Part> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let mut number = now.max(self.last_number + 1);
        // The clock may have been set back since an earlier run.
        let is_taken =
            |number| self.published_path(number).exists() || self.hidden_path(number).exists();
        while !self.owns(number) || is_taken(number) {
            number += 1;
        }
        self.last_number = number;
        let path = self.hidden_path(number);
        let file = File::create_new(&path).map_err(cannot("create", &path))?;
        lock(&file).map_err(cannot("lock", &path))?;
        let file = BufWriter::with_capacity(BUFFER_BYTES, file);
        Ok(Part { number, file, len: 0, opened_at: Instant::now() })
    }

    /// Makes all that has been written to the open part durable.
    fn sync_open_part(&mut self) -> Result {
        let Some(Part { number, file, len, .. }) = &mut self.open else { return Ok(()) };
        let (number, len) = (*number, *len);
        if self.lengths.get(number) != Some(&len) {
            let synced = file.flush().and_then(|()| file.get_ref().sync_data());
            synced.map_err(cannot("write", &self.hidden_path(number)))?;
            if self.lengths.insert(number, len).is_none() {
                self.sync_directory()?;
            }
        }
        Ok(())
    }

    fn sync_directory(&self) -> Result {
        Ok(state::sync_directory(&self.directory).map_err(cannot("sync", &self.directory))?)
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
            let path = self.hidden_path(number);
            fs::rename(&path, self.published_path(number)).map_err(cannot("publish", &path))?;
            self.lengths.remove(number);
        }
        // The next checkpoint no longer lists these parts, so their new names must last.
        if count > 0 { self.sync_directory() } else { Ok(()) }
    }

    /// Publishes what the restored checkpoint holds, and removes what was written after it. A part
    /// that it lists and that is no longer hidden was published before the crash.
    fn recover_parts(&mut self) -> Result {
        let hidden = self.hidden_parts().map_err(cannot("list", &self.directory))?;
        for number in hidden {
            let path = self.hidden_path(number);
            let len = self.lengths.get(number).copied();
            cut_back(&path, len).map_err(cannot("recover", &path))?;
            if len.is_some() {
                self.rolled.push(RolledPart { number, checkpoint: None });
            }
        }
        self.publish(self.rolled.len())?;
        self.lengths.clear();
        // The process that died may have renamed a part and not synced its name.
        self.sync_directory()
    }

    /// Returns the numbers of this task's hidden parts, in ascending order.
    fn hidden_parts(&self) -> io::Result<Vec<u64>> {
        let prefix = format!(".{}", self.prefix);
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.directory)? {
            let path = entry?.path();
            let name = path.file_name().and_then(|name| name.to_str());
            let number = name.and_then(|name| name.strip_prefix(&prefix)?.parse().ok());
            numbers.extend(number.filter(|&it| self.owns(it) && self.hidden_path(it) == path));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }
}

/// Truncates a hidden part to the length that a checkpoint has for it, or removes it if there is none.
fn cut_back(path: &Path, len: Option<u64>) -> io::Result<()> {
    let file = OpenOptions::new().write(true).open(path)?;
    lock(&file)?;
    let Some(len) = len else { return fs::remove_file(path) };
    if file.metadata()?.len() < len {
        return Err(io::Error::other(format!("it has lost some of its {len} bytes")));
    }
    file.set_len(len)?;
    file.sync_data()
}

fn lock(file: &File) -> io::Result<()> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    while Instant::now() < deadline {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(5)),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Err(io::Error::other("another run is writing it"))
}

fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> String {
    move |error| format!("cannot {verb} {}: {error}", path.display())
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
            return Err(cannot("write", &self.hidden_path(number))(error).into());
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

    fn keyed_state(&mut self, states: &mut KeyedStates) {
        states.add("unpublished parts", &mut self.lengths);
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

    fn recover(&mut self, _: u64) -> Result {
        self.recover_parts()
    }
}

impl fmt::Debug for FileSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSink").field("directory", &self.directory).finish_non_exhaustive()
    }
}
