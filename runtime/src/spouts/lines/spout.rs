//! The spout itself: its options, and the emitting, replaying and saving of lines.

use std::{
    collections::VecDeque,
    fmt, fs,
    ops::Range,
    path::Path,
    sync::{Arc, Weak},
    thread,
    time::SystemTime,
};

use memchr::memchr;

use super::{
    block::{Block, BlockSender, InvalidLine, Message, OnInvalid},
    file::cannot_read,
    follow::Follower,
    list::{self, Source},
    patterns::{FilePattern, Patterns},
    position::{Positions, SavedState, UnackedLine},
};
use crate::{
    Context, Failure, Next, Port, Result, Spout, SpoutOutput,
    error::Unrecoverable,
    plan::Settings,
    spouts::{Inlet, Replay, feed},
};

/// How many blocks the reading thread may be ahead of the spout.
const BLOCKS_AHEAD: usize = 8;

/// Emits each line of some files, or of standard input, without its line end.
///
/// It takes UTF-8 with or without a byte order mark, UTF-16 with one, LF or CRLF, and a missing
/// last newline. Invalid text, a missing file, or a line over `topology.max.tuple.bytes` fails the
/// task with the file and the line. A thread of its own does the reading.
///
/// ```no_run
/// use eyewall_runtime::{Topology, spouts::Lines};
///
/// let mut topology = Topology::builder("logs");
/// let old = topology.spout("old", |task| Lines::open(["a.log", "b.log"], task)).stream();
/// let live = topology.spout("live", |task| {
///     Lines::follow(["/var/log/app/*.log"], task).map(Lines::replace_invalid)
/// });
/// ```
pub struct Lines {
    /// Moves to its own thread at the first call of `next`, when the options and the state are known.
    reader: Option<Reader>,
    /// A thread that follows files ends when this is dropped.
    alive: Arc<()>,
    messages: Inlet<Message>,
    block: Arc<Block>,
    /// Where the next line starts in the block's text.
    offset: usize,
    replay: Option<Replay<Line>>,
    emitted: u64,
    on_invalid: OnInvalid,
    saves_position: bool,
    /// The position in each file, not counting the current block.
    positions: Option<Positions>,
    /// The lines that were waiting for a replay at the last stop. They are emitted first.
    restored: VecDeque<UnackedLine>,
}

/// A line that has been emitted, and may have to be replayed.
struct Line {
    block: Arc<Block>,
    range: Range<usize>,
}

enum Input {
    List(Vec<Source>),
    Follow(Patterns),
}

struct Reader {
    input: Input,
    times: usize,
    allows_gaps: bool,
    sender: BlockSender,
}

impl Lines {
    /// Reads these files in order, and then finishes. If the component has several tasks, the files
    /// are dealt out to them in turn.
    ///
    /// The task fails if a file is truncated while it is read. After a stop the next run starts from
    /// the beginning, unless the spout is [resumable](Self::resumable).
    ///
    /// # Errors
    ///
    /// If one of this task's files is missing, or is a pipe in a run with checkpoints.
    pub fn open(paths: impl IntoIterator<Item: AsRef<Path>>, task: &Context) -> Result<Self> {
        let mut sources = Vec::new();
        for path in share_of(paths, task) {
            let path = path.as_ref();
            fs::metadata(path).map_err(|error| cannot_read(&path.to_string_lossy(), error))?;
            sources.push(Source::File(path.to_owned()));
        }
        Self::new(Input::List(sources), task)
    }

    /// Reads standard input. If the component has several tasks, only the first does.
    ///
    /// # Errors
    ///
    /// If the configuration's `topology.max.tuple.bytes` is wrong, or the run takes checkpoints.
    pub fn stdin(task: &Context) -> Result<Self> {
        Self::new(Input::List(share_of([Source::Stdin], task).collect()), task)
    }

    /// Reads the files that these paths or glob patterns name from their start, and goes on reading
    /// as they grow and as new ones appear. It never finishes, and it is
    /// [resumable](Self::resumable). If the component has several tasks, the patterns are dealt out
    /// to them in turn.
    ///
    /// A last line is held back until it has its line end. A file may be rotated by renaming it, or
    /// by copying and truncating it, even while the program is down. Its rest is then found under a
    /// name that a pattern matches, or under its own name with a number or a date appended, such as
    /// `app.log.1`. Where lines may have been lost or torn, the task fails, unless
    /// [gaps are allowed](Self::allow_gaps).
    ///
    /// # Errors
    ///
    /// If a pattern is malformed, or names something other than a regular file. A file that does not
    /// exist yet is no error.
    pub fn follow(patterns: impl IntoIterator<Item: AsRef<Path>>, task: &Context) -> Result<Self> {
        let mut shares = Patterns { own: Vec::new(), of_other_tasks: Vec::new() };
        for (index, pattern) in patterns.into_iter().enumerate() {
            let is_own = index % task.task_count() == task.task_index();
            let share = if is_own { &mut shares.own } else { &mut shares.of_other_tasks };
            share.push(FilePattern::new(pattern.as_ref())?);
        }
        Ok(Self::new(Input::Follow(shares), task)?.resumable())
    }

    fn new(input: Input, task: &Context) -> Result<Self> {
        let saves_position = task.is_exactly_once();
        if let Input::List(sources) = &input {
            list::check_rereadable(sources, 1, saves_position)?;
        }
        let (feeder, messages) = feed(BLOCKS_AHEAD);
        let max_line = Settings::max_tuple(task.config())?;
        let sender =
            BlockSender { feeder, max_line, on_invalid: OnInvalid::Fail, saves_position: false };
        Ok(Self {
            reader: Some(Reader { input, times: 1, allows_gaps: false, sender }),
            alive: Arc::default(),
            messages: messages.open(task)?,
            block: Arc::default(),
            offset: 0,
            replay: None,
            emitted: 0,
            on_invalid: OnInvalid::Fail,
            saves_position,
            positions: None,
            restored: VecDeque::new(),
        })
    }

    /// Reads the files this many times over. More than once fails the task if the input is standard
    /// input or a pipe, or is [followed](Self::follow).
    #[must_use]
    pub fn repeat(mut self, times: usize) -> Self {
        if let Some(reader) = &mut self.reader {
            reader.times = times;
        }
        self
    }

    /// Whether to track each line and [replay](Replay) it if it fails. A line that has to be given
    /// up fails the task.
    #[must_use]
    pub fn tracked(self, tracked: bool) -> Self {
        Self { replay: tracked.then(Replay::new), ..self }
    }

    /// [Saves](Spout::save) the position in each file, so that after a stop, or a move to another
    /// worker, the spout goes on with the next line. A stop needs `topology.state.dir` for that.
    /// In a run with checkpoints it always does.
    ///
    /// The task fails if the input is standard input or a pipe, or if what it had read of a file has
    /// changed since.
    #[must_use]
    pub fn resumable(self) -> Self {
        Self { saves_position: true, ..self }
    }

    /// Logs a warning and goes on, where a [followed](Self::follow) file may have lost lines or ends
    /// in a torn one. A torn line is emitted as it is.
    #[must_use]
    pub fn allow_gaps(mut self) -> Self {
        if let Some(reader) = &mut self.reader {
            reader.allows_gaps = true;
        }
        self
    }

    /// Emits a line that is not valid text with U+FFFD in place of each invalid sequence.
    #[must_use]
    pub fn replace_invalid(self) -> Self {
        Self { on_invalid: OnInvalid::Replace, ..self }
    }

    /// Emits a line that is not valid text on `port`, which must be
    /// [declared](crate::Declarer::port). A line of UTF-16 is converted to UTF-8 first, with the byte
    /// 0xFF in place of each invalid unit.
    ///
    /// ```
    /// use eyewall_runtime::{spouts::*, *};
    ///
    /// const INVALID: Port<InvalidLine> = Port::new("invalid");
    ///
    /// let mut topology = Topology::builder("logs");
    /// let lines = topology.spout("lines", |task| {
    ///     Lines::open(["app.log"], task).map(|lines| lines.set_aside_invalid(INVALID))
    /// });
    /// topology.sink("report", &lines.port(INVALID), |(file, number, bytes)| {
    ///     eprintln!("{file}:{number}: {}", bytes.escape_ascii());
    ///     Ok(())
    /// });
    /// topology.build()?;
    /// # Ok::<(), BuildError>(())
    /// ```
    #[must_use]
    pub fn set_aside_invalid(self, port: Port<InvalidLine>) -> Self {
        Self { on_invalid: OnInvalid::SetAside(port), ..self }
    }

    /// Called when the current block is used up. Takes the next message, if there is one.
    #[cold]
    fn advance(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if let Some(mut reader) = self.reader.take() {
            reader.sender.on_invalid = self.on_invalid;
            reader.sender.saves_position = self.saves_position;
            let saved = self.positions.clone();
            let spout = Arc::downgrade(&self.alive);
            thread::Builder::new()
                .name("eyewall-lines".into())
                .spawn(move || reader.run(saved, &spout))?;
        }
        if let Some(line) = self.restored.pop_front() {
            self.emit_single(Arc::new(restored_block(line)), out)?;
            return Ok(Next::Emitted);
        }

        let mut message = None;
        // After a rollback, the reader might not notice again that a file had lost lines.
        let next =
            self.messages.poll(|received| message = Some(received)).map_err(Unrecoverable)?;
        match message {
            Some(Message::Block(block)) => {
                if let Some(positions) = &mut self.positions {
                    self.block.record_progress(self.offset, positions);
                }
                self.set_block(block.clone());
                if block.invalid.is_some() {
                    self.emit_single(block, out)?;
                }
            }
            Some(Message::Files(positions)) => {
                self.positions = Some(positions);
                self.set_block(Arc::default());
            }
            None => {}
        }
        Ok(self.replay.as_ref().map_or(next, |replay| replay.or(next)))
    }

    /// Returns a follower for the spout's own thread, if it follows files and has not begun to.
    fn follower(&mut self) -> Option<Follower<'_>> {
        let Reader { input, allows_gaps, sender, .. } = self.reader.as_mut()?;
        let Input::Follow(patterns) = input else { return None };
        Some(Follower::new(patterns, *allows_gaps, sender))
    }

    fn set_block(&mut self, block: Arc<Block>) {
        self.block = block;
        self.offset = 0;
    }

    /// Emits a block that is one line without a line end, for the first time in this run.
    fn emit_single(&mut self, block: Arc<Block>, out: &mut SpoutOutput<Self>) -> Result {
        let line = Line { range: 0..block.text.len(), block };
        let number = self.emitted;
        self.emitted += 1;
        match &mut self.replay {
            Some(replay) => replay.add(number, line).emit(Some(number), self.on_invalid, out),
            None => line.emit(None, self.on_invalid, out),
        }
    }
}

/// Returns the items that fall to `task` when they are dealt out to its component's tasks in turn.
fn share_of<I: IntoIterator>(items: I, task: &Context) -> impl Iterator<Item = I::Item> + use<I> {
    items.into_iter().skip(task.task_index()).step_by(task.task_count())
}

fn restored_block(line: UnackedLine) -> Block {
    let mut block = Block { file: line.file.into(), first_line: line.number, ..Block::default() };
    match String::from_utf8(line.bytes.into_vec()) {
        Ok(text) => block.text = text,
        Err(error) => block.invalid = Some(error.into_bytes()),
    }
    block
}

impl Line {
    /// Emits the line on the stream that it belongs to, and tracks it if it has an `id`.
    #[cold]
    fn emit(&self, id: Option<u64>, on_invalid: OnInvalid, out: &mut SpoutOutput<Lines>) -> Result {
        let Block { text, invalid, file, first_line, .. } = &*self.block;
        match (invalid, on_invalid, id) {
            (None, _, None) => out.emit(&text[self.range.clone()]),
            (None, _, Some(id)) => out.emit_tracked(id, &text[self.range.clone()]),
            (Some(bytes), OnInvalid::SetAside(port), None) => {
                out.to(port).emit((file, *first_line, bytes))
            }
            (Some(bytes), OnInvalid::SetAside(port), Some(id)) => {
                out.track(id, |out| out.to(port).emit((file, *first_line, bytes)));
            }
            (Some(_), ..) => {
                let cause = "the last run set this line aside, and this one has no port for it";
                return Err(format!("{file}:{first_line}: {cause}").into());
            }
        }
        Ok(())
    }

    fn number(&self) -> u64 {
        self.block.line_at(self.range.start)
    }

    fn to_saved(&self) -> UnackedLine {
        let Block { text, invalid, file, .. } = &*self.block;
        let bytes = invalid.clone().unwrap_or_else(|| text[self.range.clone()].into());
        UnackedLine { file: file.to_string(), number: self.number(), bytes: bytes.into() }
    }
}

impl Reader {
    fn run(mut self, saved: Option<Positions>, spout: &Weak<()>) {
        let outcome = match &self.input {
            Input::List(sources) => list::read(sources, self.times, saved, &mut self.sender),
            Input::Follow(_) if self.times != 1 => {
                Err("files that are followed cannot be repeated".into())
            }
            Input::Follow(patterns) => {
                Follower::new(patterns, self.allows_gaps, &mut self.sender).run(saved, spout)
            }
        };
        if let Err(error) = outcome {
            self.sender.feeder.fail(error);
        }
    }
}

impl Spout for Lines {
    type Out = str;
    type Id = u64;

    #[inline]
    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if let Some(replay) = &mut self.replay {
            if let Some((number, line)) = replay.due() {
                line.emit(Some(number), self.on_invalid, out)?;
                return Ok(Next::Emitted);
            } else if replay.is_full() {
                return Ok(replay.or(Next::Idle));
            }
        }
        let start = self.offset;
        let rest = &self.block.text[start..];
        if rest.is_empty() {
            return self.advance(out);
        }
        let line = &rest[..memchr(b'\n', rest.as_bytes()).unwrap_or(rest.len())];
        self.offset += rest.len().min(line.len() + 1);
        let line = line.strip_suffix('\r').unwrap_or(line);
        match &mut self.replay {
            None => out.emit(line),
            Some(replay) => {
                let range = start..start + line.len();
                replay.add(self.emitted, Line { block: self.block.clone(), range });
                out.emit_tracked(self.emitted, line);
            }
        }
        self.emitted += 1;
        Ok(Next::Emitted)
    }

    #[inline]
    fn ack(&mut self, number: u64, _: &mut SpoutOutput<Self>) -> Result {
        if let Some(replay) = &mut self.replay {
            replay.ack(number);
        }
        Ok(())
    }

    fn fail(&mut self, number: u64, why: Failure, _: &mut SpoutOutput<Self>) -> Result {
        let Some(replay) = &mut self.replay else { return Ok(()) };
        replay.fail(number, why).map_err(|given_up| {
            let line = &given_up.message;
            let place = format!("{}:{}", line.block.file, line.number());
            format!("{place}: gave up after {} attempts; the last time {why}", given_up.attempts)
                .into()
        })
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        if !self.saves_position {
            return Ok(None);
        }
        let mut files = self.positions.clone();
        if let Some(positions) = &mut files {
            self.block.record_progress(self.offset, positions);
        }
        let awaiting_replay = self.replay.iter().flat_map(Replay::messages).map(Line::to_saved);
        let unacked = awaiting_replay.chain(self.restored.iter().cloned()).collect();
        SavedState { saved_at: Some(SystemTime::now()), files, unacked }.encode().map(Some)
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        if !self.saves_position {
            return Err("it has saved state, but it is not `resumable`".into());
        }
        let SavedState { saved_at, files, unacked } = SavedState::decode(state)?;
        if let Some((positions, follower)) = files.as_ref().zip(self.follower()) {
            follower.check_resumable(positions, saved_at).map_err(Unrecoverable)?;
        }
        self.positions = files;
        self.restored = unacked.into();
        Ok(())
    }

    fn recover(&mut self, _: u64) -> Result {
        // The first checkpoint must say which rotated files were there at the very first start.
        // Otherwise a later start would leave out those that had been rotated since.
        if self.positions.is_none() {
            self.positions = self.follower().map(Follower::first_positions).transpose()?;
        }
        Ok(())
    }
}

impl fmt::Debug for Lines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lines").field("emitted", &self.emitted).finish_non_exhaustive()
    }
}
