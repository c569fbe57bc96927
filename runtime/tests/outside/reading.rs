//! `Lines` on a list of files: positions, invalid text, and files that change or cannot be read again.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    path::{Path, PathBuf},
};

use eyewall_runtime::{
    Config, Context, Failure, Next, Port, Result, Spout,
    spouts::{InvalidLine, Lines},
    testing::{self, SpoutHarness},
};
use tempfile::TempDir;

use crate::support::wait_until;

pub const INVALID: Port<InvalidLine> = Port::new("invalid");

/// Something that happens to the files under a reader.
pub type Change = fn(&Files);

pub struct Files(TempDir);

impl Files {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        let mut file = OpenOptions::new().create(true).append(true).open(&path).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
        path
    }
}

pub fn task() -> Context {
    testing::context("lines", Config::new())
}

/// A spout that the test drives.
pub struct Reader(pub SpoutHarness<Lines>);

impl Reader {
    pub fn new(mut lines: Lines, state: Option<&[u8]>) -> Self {
        if let Some(state) = state {
            lines.restore(state).unwrap();
        }
        Self(SpoutHarness::new(lines).port(INVALID))
    }

    /// Calls the spout until it has emitted `count` lines or has finished. A line that is set aside
    /// is returned as its number and its escaped bytes.
    pub fn try_take(&mut self, count: usize) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        let mut next = Ok(Next::Emitted);
        wait_until(&format!("{count} lines are emitted"), || {
            while lines.len() < count {
                next = self.0.call(Spout::next);
                lines.extend(self.0.emitted().into_iter().map(String::from));
                let invalid = self.0.emitted_on(INVALID).into_iter();
                lines.extend(
                    invalid.map(|(_, number, bytes)| format!("{number}: {}", bytes.escape_ascii())),
                );
                if !matches!(next, Ok(Next::Emitted)) {
                    return matches!(next, Ok(Next::Finished) | Err(_));
                }
            }
            true
        });
        next.map(|_| lines)
    }

    #[track_caller]
    pub fn take(&mut self, count: usize) -> Vec<String> {
        self.try_take(count).unwrap()
    }

    #[track_caller]
    pub fn assert_fails(&mut self, words: &str) {
        let error = self.try_take(usize::MAX).map(|lines| lines.len()).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }

    pub fn save(mut self) -> Vec<u8> {
        self.0.spout().save().unwrap().unwrap()
    }
}

fn open(path: &Path) -> Lines {
    Lines::open([path], &task()).unwrap()
}

#[test]
fn only_a_resumable_spout_saves_anything() {
    let files = Files::new();
    let mut reader = Reader::new(open(&files.append("a", "1\n2\n")), None);
    reader.take(1);
    assert_eq!(reader.0.spout().save().unwrap(), None);
}

#[test]
fn stops_at_any_lines_neither_lose_nor_repeat_one() {
    let files = Files::new();
    let numbered = |file| (0..300).map(move |line| format!("{file} {line} {}", "é".repeat(line)));
    let wide = format!("\u{feff}{}", Vec::from_iter(numbered("b")).join("\r\n"));
    let paths = [
        files.append("a", Vec::from_iter(numbered("a")).join("\n") + "\n"),
        files.append("empty", ""),
        files.append("b", Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes))),
    ];
    let expected: Vec<_> = ["a", "b", "a", "b"].into_iter().flat_map(numbered).collect();

    let mut random = fastrand::Rng::with_seed(1);
    let mut state = None;
    let mut emitted = Vec::new();
    loop {
        let lines = Lines::open(&paths, &task()).unwrap().repeat(2).resumable();
        let mut reader = Reader::new(lines, state.as_deref());
        // Some stops fall before the first line of a run, and some right at the end of a file.
        let count = random.usize(..40).min(300 - emitted.len() % 300);
        let taken = reader.take(count);
        state = Some(reader.save());
        emitted.extend_from_slice(&taken);
        if taken.len() < count {
            break;
        }
    }
    assert!(emitted == expected);
}

#[test]
fn a_line_that_awaits_its_replay_at_a_stop_is_emitted_by_the_next_run() {
    let files = Files::new();
    let path = files.append("a", b"one\ntwo\n\xff\nfour\n");
    let lines = || open(&path).resumable().tracked(true).set_aside_invalid(INVALID);
    let mut reader = Reader::new(lines(), None);
    reader.take(3);
    reader.0.fail(0, Failure::Failed).unwrap();
    reader.0.ack(1).unwrap();
    reader.0.fail(2, Failure::TimedOut).unwrap();
    let state = Reader::new(lines(), Some(&reader.save())).save();
    assert_eq!(Reader::new(lines(), Some(&state)).take(9), ["one", "3: \\xff", "four"]);
}

#[test]
fn the_stored_sample_of_a_position_is_restored() {
    // Saved after the first two of these lines, with the first awaiting its replay.
    const SAMPLE: &[u8] = include_bytes!("samples/lines-1.bin");
    let files = Files::new();
    let lines = Lines::follow([files.append("app.log", "one\ntwo\nthree\n")], &task()).unwrap();
    assert_eq!(Reader::new(lines, Some(SAMPLE)).take(2), ["one", "three"]);

    let mut lines = open(&files.path("app.log")).resumable();
    assert!((0..SAMPLE.len()).all(|len| lines.restore(&SAMPLE[..len]).is_err()));
}

#[test]
fn a_position_is_not_applied_to_other_contents() {
    let files = Files::new();
    let path = files.append("a", "one\ntwo");
    let mut reader = Reader::new(open(&path).resumable(), None);
    reader.take(2);
    let state = reader.save();
    let resume = |path: &Path| Reader::new(open(path).resumable(), Some(&state));

    resume(&files.append("b", "one\ntwo")).assert_fails("/a, which is no longer among its files");
    resume(&files.append("a", " more\n")).assert_fails("/a:2: this line has grown");
    fs::write(&path, "uno\ndos\n").unwrap();
    resume(&path).assert_fails("/a has changed");
}

#[test]
fn a_file_that_changes_under_the_reader_fails_the_task() {
    /// Returns more text than the reading thread can be ahead of the spout.
    fn text(word: &str) -> String {
        format!("{}\n", word.repeat(1000)).repeat(2000)
    }
    fn cut_last_line(files: &Files) {
        let file = OpenOptions::new().write(true).open(files.path("a")).unwrap();
        file.set_len(1999 * 1001).unwrap();
    }
    let changes: [(Change, _); 3] = [
        (|files| fs::write(files.path("a"), "").unwrap(), "truncated or overwritten"),
        (|files| fs::write(files.path("a"), text("b")).unwrap(), "truncated or overwritten"),
        (cut_last_line, "truncated"),
    ];
    for (change, words) in changes {
        let files = Files::new();
        let mut reader = Reader::new(open(&files.append("a", text("a"))), None);
        reader.take(1);
        change(&files);
        reader.assert_fails(words);
    }
}

#[test]
fn only_a_resumable_reader_refuses_a_file_that_grows_by_half_a_line() {
    for is_resumable in [false, true] {
        let files = Files::new();
        // This is more text than the reading thread can be ahead of the spout.
        let lines = open(&files.append("a", format!("{}\n", "a".repeat(1000)).repeat(2000)));
        let mut reader = Reader::new(if is_resumable { lines.resumable() } else { lines }, None);
        reader.take(1);
        files.append("a", "half a li");
        if is_resumable {
            reader.assert_fails("its last line is not finished");
        } else {
            assert_eq!(reader.take(2000).last().unwrap(), "half a li");
        }
    }
}

#[test]
fn input_that_cannot_be_read_again_is_neither_repeated_nor_resumed() {
    let (pipe, _writer) = std::io::pipe().unwrap();
    let path = PathBuf::from(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&pipe)));
    Reader::new(open(&path).repeat(3), None).assert_fails("3 times");
    Reader::new(open(&path).resumable(), None).assert_fails("cannot save a position");
    Reader::new(Lines::stdin(&task()).unwrap().repeat(3), None)
        .assert_fails("standard input 3 times");
}

#[test]
fn invalid_text_can_be_replaced_or_set_aside() {
    let files = Files::new();
    let path = files.append("a", b"good\r\ncaf\xe9\r\n\xef\xbf\xbd\n\xff");
    let read = |lines| Reader::new(lines, None).take(9);
    assert_eq!(
        read(open(&path).replace_invalid()),
        ["good", "caf\u{fffd}", "\u{fffd}", "\u{fffd}"]
    );
    assert_eq!(
        read(open(&path).set_aside_invalid(INVALID)),
        ["good", "2: caf\\xe9", "\u{fffd}", "4: \\xff"]
    );
}
