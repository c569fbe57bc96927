//! What the reading thread sends to the spout, and the checks that text passes on the way.

use std::sync::Arc;

use super::{
    position::{Cursor, Position, Positions},
    splitter::{Chunk, Splitter, count_newlines},
};
use crate::{Port, Result, config::keys, spouts::Feeder};

/// A line that is not valid text: the name of its file, its number counted from 1, and its bytes
/// without the line end. See [`Lines::set_aside_invalid`](super::Lines::set_aside_invalid).
pub type InvalidLine = (&'static str, u64, &'static [u8]);

/// What happens to a line that is not valid text.
#[derive(Clone, Copy)]
pub(super) enum OnInvalid {
    Fail,
    Replace,
    SetAside(Port<InvalidLine>),
}

pub(super) enum Message {
    Block(Arc<Block>),
    /// The set of files has changed. These positions hold once all earlier blocks are emitted.
    Files(Positions),
}

/// Consecutive lines of one file.
#[derive(Default)]
pub(super) struct Block {
    pub(super) text: String,
    /// A line that is set aside. It has a block of its own, whose `text` is empty.
    pub(super) invalid: Option<Vec<u8>>,
    pub(super) file: Arc<str>,
    pub(super) first_line: u64,
    /// Set if the spout saves its position.
    pub(super) progress: Option<Progress>,
}

/// Where a block lies in its file.
pub(super) struct Progress {
    /// The file's key in `Positions::by_file`.
    file: u64,
    /// The position before the block's first line.
    start: Position,
    end: Cursor,
}

impl Block {
    /// Returns the number of the line that starts at `offset` in the text.
    pub(super) fn line_at(&self, offset: usize) -> u64 {
        self.first_line + count_newlines(&self.text.as_bytes()[..offset])
    }

    /// Notes in `positions` that the text before `offset` has been emitted.
    pub(super) fn record_progress(&self, offset: usize, positions: &mut Positions) {
        let Some(Progress { file, start, end }) = &self.progress else { return };
        let mut position = start.clone();
        if offset == self.text.len() {
            position.cursor = *end;
        } else {
            position.cursor.lines_emitted = self.line_at(offset) - 1;
        }
        positions.by_file.insert(*file, position);
    }
}

/// The file that a chunk comes from.
pub(super) struct Origin {
    pub(super) name: Arc<str>,
    /// The file's key and its position, if the spout saves those.
    pub(super) position: Option<(u64, Position)>,
}

/// The reading thread's end of the feed.
pub(super) struct BlockSender {
    pub(super) feeder: Feeder<Message>,
    /// The longest line, which is the largest tuple.
    pub(super) max_line: usize,
    pub(super) on_invalid: OnInvalid,
    pub(super) saves_position: bool,
}

impl BlockSender {
    pub(super) fn send_positions(&mut self, positions: Positions) -> Result {
        self.send(Message::Files(positions))
    }

    /// Checks the lines of a chunk, and sends them in one block, or in several if some are set aside.
    pub(super) fn send_chunk(&mut self, chunk: Chunk, origin: &Origin) -> Result {
        let Chunk { text, encoding, start, end } = chunk;
        let first_line = start.lines_emitted + 1;
        let text = match (String::from_utf8(text), self.on_invalid) {
            (Ok(text), _) => text,
            (Err(error), OnInvalid::Replace) => {
                String::from_utf8_lossy(error.as_bytes()).into_owned()
            }
            (Err(error), OnInvalid::SetAside(_)) => {
                return self.send_line_by_line(error.as_bytes(), start, end, origin);
            }
            (Err(error), OnInvalid::Fail) => {
                let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                let line = first_line + count_newlines(valid);
                let (file, encoding) = (&origin.name, encoding.name());
                return Err(format!("{file}:{line}: this line is not valid {encoding}").into());
            }
        };
        if text.len() > self.max_line {
            for (line, number) in text.split('\n').zip(first_line..) {
                self.check_length(without_line_end(line.as_bytes()).len(), &origin.name, number)?;
            }
        }
        self.send_block(Block { text, ..empty_block(origin, start, end) })
    }

    fn send_line_by_line(
        &mut self,
        text: &[u8],
        mut start: Cursor,
        end: Cursor,
        origin: &Origin,
    ) -> Result {
        let mut lines = text.split_inclusive(|&byte| byte == b'\n').peekable();
        while let Some(line) = lines.next() {
            let number = start.lines_emitted + 1;
            self.check_length(without_line_end(line).len(), &origin.name, number)?;
            let after = if lines.peek().is_some() {
                Cursor { lines_emitted: number, ..start }
            } else {
                end
            };
            let mut block = empty_block(origin, start, after);
            match str::from_utf8(line) {
                Ok(line) => block.text = line.to_owned(),
                Err(_) => block.invalid = Some(without_line_end(line).to_vec()),
            }
            self.send_block(block)?;
            start = after;
        }
        Ok(())
    }

    /// Refuses a line that is too long before its end has come, so that memory stays bounded.
    pub(super) fn check_unfinished_line(&self, splitter: &Splitter, file: &str) -> Result {
        self.check_length(splitter.unfinished_len(), file, splitter.cursor().lines_before + 1)
    }

    fn check_length(&self, len: usize, file: &str, line: u64) -> Result {
        if len <= self.max_line {
            return Ok(());
        }
        let cause = format!(
            "this line is over the limit of {} bytes for a tuple ({})",
            self.max_line,
            keys::MAX_TUPLE
        );
        Err(format!("{file}:{line}: {cause}").into())
    }

    fn send_block(&mut self, block: Block) -> Result {
        self.send(Message::Block(Arc::new(block)))
    }

    fn send(&mut self, message: Message) -> Result {
        self.feeder.send(message).map_err(|gone| gone.to_string().into())
    }
}

fn empty_block(origin: &Origin, start: Cursor, end: Cursor) -> Block {
    let progress = origin.position.clone().map(|(file, position)| Progress {
        file,
        start: Position { cursor: start, ..position },
        end,
    });
    Block {
        file: origin.name.clone(),
        first_line: start.lines_emitted + 1,
        progress,
        ..Block::default()
    }
}

fn without_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}
