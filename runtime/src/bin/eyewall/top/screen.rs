//! The whole terminal, borrowed and given back as it was.

use std::{
    env,
    io::{self, IsTerminal, Read, Write},
    process::{Command, Stdio},
    thread,
};

use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH},
    iterator::Signals,
};
use unicode_width::UnicodeWidthChar;

/// The other buffer, no cursor and no wrapping.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";

pub enum Input {
    Quit,
    /// By no lines, when the terminal has a new size.
    Scroll(isize),
}

pub struct Screen {
    found: Termios,
    first_line: usize,
}

impl Screen {
    pub fn is_there() -> bool {
        let is_able = env::var_os("TERM").is_some_and(|kind| kind != "dumb");
        is_able && io::stdin().is_terminal() && io::stdout().is_terminal()
    }

    /// Calls `hear` from other threads.
    pub fn open(hear: impl Fn(Input) + Clone + Send + 'static) -> io::Result<Self> {
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH])?;
        let screen = Self { found: tcgetattr(io::stdin())?, first_line: 0 };
        let mut raw = screen.found.clone();
        cfmakeraw(&mut raw);
        tcsetattr(io::stdin(), SetArg::TCSANOW, &raw)?;
        io::stdout().write_all(ENTER.as_bytes())?;

        let hear_keys = hear.clone();
        thread::spawn(move || read_keys(hear_keys));
        let input = |signal| if signal == SIGWINCH { Input::Scroll(0) } else { Input::Quit };
        thread::spawn(move || signals.forever().map(input).for_each(hear));
        Ok(screen)
    }

    pub fn scroll(&mut self, lines: isize) {
        self.first_line = self.first_line.saturating_add_signed(lines);
    }

    /// Shows as much of `text` as fits, above a line of help.
    pub fn draw(&mut self, text: &str) -> io::Result<()> {
        let (rows, columns) = size().unwrap_or((24, 80));
        let rows = rows - 1;
        let hidden = text.lines().count().saturating_sub(rows);
        self.first_line = self.first_line.min(hidden);
        let help = match hidden {
            0 => "q: quit".to_owned(),
            _ => format!("q: quit   arrows: scroll ({} more below)", hidden - self.first_line),
        };

        let lines = text.lines().skip(self.first_line).chain(std::iter::repeat("")).take(rows);
        let mut picture = String::new();
        for (row, line) in lines.chain([help.as_str()]).enumerate() {
            let style = match line {
                _ if line.starts_with("COMPONENT  ") => "7",
                _ if line.starts_with("problem: ") => "1",
                _ => "0",
            };
            let line = clip(line, columns);
            picture += &format!("\x1b[{}H\x1b[K\x1b[{style}m{line}\x1b[0m", row + 1);
        }
        io::stdout().write_all(picture.as_bytes())?;
        io::stdout().flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = io::stdout().write_all(LEAVE.as_bytes()).and_then(|()| io::stdout().flush());
        let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &self.found);
    }
}

/// The terminal's rows and columns. Asking the kernel would take `unsafe`, or crates that every
/// user of the library would have to build.
fn size() -> Option<(usize, usize)> {
    let answer = Command::new("stty").arg("size").stdin(Stdio::inherit()).output().ok()?;
    let (rows, columns) = str::from_utf8(&answer.stdout).ok()?.trim().split_once(' ')?;
    Some((rows.parse().ok()?, columns.parse().ok()?)).filter(|size| size.0 > 0 && size.1 > 0)
}

fn read_keys(hear: impl Fn(Input)) {
    const CTRL_C: u8 = 3;
    const CTRL_D: u8 = 4;

    // An arrow is an escape sequence that ends in a capital.
    for key in io::stdin().lock().bytes().map_while(Result::ok) {
        match key {
            b'q' | CTRL_C | CTRL_D => break,
            b'k' | b'A' => hear(Input::Scroll(-1)),
            b'j' | b'B' => hear(Input::Scroll(1)),
            _ => {}
        }
    }
    hear(Input::Quit);
}

/// Cuts a line that is too long at the start of a word, so that half a figure is never shown.
fn clip(line: &str, columns: usize) -> &str {
    let mut width = 0;
    let past = line.char_indices().find(|(_, c)| {
        width += c.width().unwrap_or(0);
        width > columns
    });
    match past {
        None => line,
        Some((end, ' ')) => &line[..end],
        Some((end, _)) => &line[..line[..end].rfind(' ').unwrap_or(end)],
    }
}
