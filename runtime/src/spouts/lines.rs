//! A spout of the lines of text files.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Read},
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use memchr::{memchr, memchr_iter, memrchr};

use super::{Feeder, Inlet, Replay, feed};
use crate::{
    Context, Failure, Next, Result, Spout, SpoutOutput, config::encoding::Decoder, plan::Settings,
};

const READ_BYTES: usize = 64 << 10;
/// How many blocks the reading thread may be ahead.
const BLOCKS_AHEAD: usize = 8;

/// Emits each line of some files, or of standard input, without its line end.
///
/// It takes UTF-8 with or without a byte order mark, UTF-16 with one, LF or CRLF, and a missing
/// last newline. Another encoding, a missing file, or a line over `topology.max.tuple.bytes` fails the
/// task with the file and the line. A thread of its own does the reading.
///
/// It saves no position: after a stop, the next start reads from the beginning.
///
/// ```no_run
/// use eyewall_runtime::{Topology, spouts::Lines};
///
/// let mut topology = Topology::builder("logs");
/// let lines = topology.spout("lines", |task| Lines::open(["a.log", "b.log"], task)).stream();
/// ```
pub struct Lines {
    /// Taken when the reading begins.
    reader: Option<Reader>,
    blocks: Inlet<Block>,
    block: Arc<Block>,
    /// Where the next line starts in it.
    offset: usize,
    replay: Option<Replay<Line>>,
    emitted: u64,
}

/// Some whole lines of one file.
#[derive(Default)]
struct Block {
    text: String,
    file: Arc<str>,
    first_line: usize,
}

struct Line(Arc<Block>, Range<usize>);

impl Lines {
    /// Reads these files in order. If the component has several tasks, they take every so many each.
    ///
    /// # Errors
    ///
    /// If one of this task's files is missing.
    pub fn open(paths: impl IntoIterator<Item: AsRef<Path>>, task: &Context) -> Result<Self> {
        let paths = paths.into_iter().skip(task.task_index()).step_by(task.task_count());
        let paths: Vec<_> = paths.map(|path| path.as_ref().to_owned()).collect();
        for path in &paths {
            fs::metadata(path)
                .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        }
        Self::new(paths.into_iter().map(Some).collect(), task)
    }

    /// Reads standard input. If the component has several tasks, only the first does.
    ///
    /// # Errors
    ///
    /// If the configuration's `topology.max.tuple.bytes` is wrong.
    pub fn stdin(task: &Context) -> Result<Self> {
        Self::new(vec![None; usize::from(task.task_index() == 0)], task)
    }

    fn new(sources: Vec<Option<PathBuf>>, task: &Context) -> Result<Self> {
        let (feeder, blocks) = feed(BLOCKS_AHEAD);
        let longest = Settings::max_tuple(task.config())?;
        Ok(Self {
            reader: Some(Reader { sources, times: 1, longest, feeder }),
            blocks: blocks.open(task)?,
            block: Arc::default(),
            offset: 0,
            replay: None,
            emitted: 0,
        })
    }

    /// Reads the files this many times over.
    #[must_use]
    pub fn repeat(mut self, times: usize) -> Self {
        self.reader.iter_mut().for_each(|reader| reader.times = times);
        self
    }

    /// Whether to track each line and [replay](Replay) it if it fails. A line that has to be given
    /// up fails the task.
    #[must_use]
    pub fn tracked(self, tracked: bool) -> Self {
        Self { replay: tracked.then(Replay::new), ..self }
    }

    /// Moves on to the next block, and says what `next` should return if there is none yet.
    #[cold]
    fn next_block(&mut self) -> Result<Next> {
        if let Some(reader) = self.reader.take() {
            thread::Builder::new().name("eyewall-lines".into()).spawn(move || reader.run())?;
        }
        let next = self.blocks.poll(|block| (self.block, self.offset) = (Arc::new(block), 0))?;
        Ok(self.replay.as_ref().map_or(next, |replay| replay.or(next)))
    }
}

impl Spout for Lines {
    type Out = str;
    type Id = u64;

    #[inline]
    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if let Some(replay) = &mut self.replay {
            if let Some((number, Line(block, range))) = replay.due() {
                out.emit_tracked(number, &block.text[range.clone()]);
                return Ok(Next::Emitted);
            } else if replay.is_full() {
                return Ok(replay.or(Next::Idle));
            }
        }
        let (start, rest) = (self.offset, &self.block.text[self.offset..]);
        if rest.is_empty() {
            return self.next_block();
        }
        let line = &rest[..memchr(b'\n', rest.as_bytes()).unwrap_or(rest.len())];
        self.offset += rest.len().min(line.len() + 1);
        let line = line.strip_suffix('\r').unwrap_or(line);
        match &mut self.replay {
            None => out.emit(line),
            Some(replay) => {
                replay.add(self.emitted, Line(self.block.clone(), start..start + line.len()));
                out.emit_tracked(self.emitted, line);
            }
        }
        self.emitted += 1;
        Ok(Next::Emitted)
    }

    #[inline]
    fn ack(&mut self, number: u64, _: &mut SpoutOutput<Self>) -> Result {
        self.replay.as_mut().and_then(|replay| replay.ack(number));
        Ok(())
    }

    fn fail(&mut self, number: u64, why: Failure, _: &mut SpoutOutput<Self>) -> Result {
        let Some(Err(given_up)) = self.replay.as_mut().map(|replay| replay.fail(number, why))
        else {
            return Ok(());
        };
        let (Line(block, range), attempts) = (given_up.message, given_up.attempts);
        let line = block.first_line + newlines(&block.text.as_bytes()[..range.start]);
        let file = &block.file;
        Err(format!("{file}:{line}: gave up after {attempts} attempts; the last time {why}").into())
    }
}

impl fmt::Debug for Lines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lines").field("emitted", &self.emitted).finish_non_exhaustive()
    }
}

fn newlines(bytes: &[u8]) -> usize {
    memchr_iter(b'\n', bytes).count()
}

/// The thread that reads, checks and cuts up the text.
struct Reader {
    /// `None` is standard input.
    sources: Vec<Option<PathBuf>>,
    times: usize,
    longest: usize,
    feeder: Feeder<Block>,
}

impl Reader {
    fn run(mut self) {
        let sources = std::mem::take(&mut self.sources);
        let all = sources.iter().cycle().take(sources.len().saturating_mul(self.times));
        let read = { all }.try_for_each(|source| match source {
            None => self.read("standard input".into(), io::stdin()),
            Some(path) => {
                let name = path.display().to_string();
                let file =
                    File::open(path).map_err(|error| format!("cannot read {name}: {error}"))?;
                self.read(name.into(), file)
            }
        });
        read.unwrap_or_else(|error| self.feeder.fail(error));
    }

    fn read(&mut self, file: Arc<str>, source: impl Read) -> Result<(), String> {
        let mut source = Decoder::new(source);
        let (mut buffer, mut rest, mut first_line) = (vec![0; READ_BYTES], Vec::new(), 1);
        loop {
            let read = match source.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => &buffer[..read.map_err(|error| format!("cannot read {file}: {error}"))?],
            };
            let (lines, unfinished) = read.split_at(memrchr(b'\n', read).map_or(0, |at| at + 1));
            if !lines.is_empty() || (read.is_empty() && !rest.is_empty()) {
                rest.extend_from_slice(lines);
                let block =
                    self.check(std::mem::take(&mut rest), &file, first_line, source.encoding())?;
                first_line += newlines(block.text.as_bytes());
                self.feeder.send(block).map_err(|closed| closed.to_string())?;
            }
            rest.extend_from_slice(unfinished);
            self.check_length(&rest, &file, first_line)?;
            if read.is_empty() {
                return Ok(());
            }
        }
    }

    fn check(
        &self,
        text: Vec<u8>,
        file: &Arc<str>,
        first_line: usize,
        encoding: &str,
    ) -> Result<Block, String> {
        if text.len() > self.longest {
            let mut lines = text.split(|&byte| byte == b'\n').zip(first_line..);
            lines.try_for_each(|(line, number)| self.check_length(line, file, number))?;
        }
        let text = String::from_utf8(text).map_err(|error| {
            let line = first_line + newlines(&error.as_bytes()[..error.utf8_error().valid_up_to()]);
            format!("{file}:{line}: this line is not valid {encoding}")
        })?;
        Ok(Block { text, file: file.clone(), first_line })
    }

    fn check_length(&self, line: &[u8], file: &str, number: usize) -> Result<(), String> {
        if line.strip_suffix(b"\r").unwrap_or(line).len() <= self.longest {
            return Ok(());
        }
        let (limit, key) = (self.longest, crate::config::keys::MAX_TUPLE);
        Err(format!(
            "{file}:{number}: this line is over the limit of {limit} bytes for a tuple ({key})"
        ))
    }
}
