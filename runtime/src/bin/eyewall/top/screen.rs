//! The terminal in full-screen mode. Dropping the [`Screen`] restores it.

use std::{
    env,
    io::{self, IsTerminal, Write},
    thread,
};

use crossterm::{
    cursor,
    event::{self, Event, KeyCode, KeyEvent, KeyModifiers},
    execute, queue,
    style::{Attribute, Print, SetAttribute},
    terminal::{self, Clear, ClearType},
};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM},
    iterator::Signals,
};
use unicode_width::UnicodeWidthChar;

use super::frame::{Frame, Style};

/// The columns and rows to assume of a terminal that reports none, as a serial line does.
const DEFAULT_SIZE: (u16, u16) = (80, 24);

pub enum Input {
    Quit,
    Resize,
    Scroll(Scroll),
}

/// A distance to scroll. Positive is down.
pub enum Scroll {
    Lines(isize),
    Pages(isize),
}

pub struct Screen {
    /// The line of the frame that is shown in the top row.
    first_line: usize,
    /// How many lines of the frame fitted when it was last drawn.
    page_lines: u16,
}

impl Screen {
    pub fn is_available() -> bool {
        let has_cursor = env::var_os("TERM").is_some_and(|kind| kind != "dumb");
        has_cursor && io::stdin().is_terminal() && io::stdout().is_terminal()
    }

    /// Takes the terminal over. Other threads call `on_input` for each key and signal.
    pub fn open(on_input: impl Fn(Input) + Clone + Send + 'static) -> io::Result<Self> {
        // By default these signals would end the process and leave the terminal in raw mode.
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
        terminal::enable_raw_mode()?;
        let screen = Self { first_line: 0, page_lines: 0 };
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::DisableLineWrap,
            cursor::Hide
        )?;

        let on_signal = on_input.clone();
        thread::spawn(move || signals.forever().for_each(|_| on_signal(Input::Quit)));
        thread::spawn(move || read_terminal(on_input));
        Ok(screen)
    }

    pub fn scroll(&mut self, scroll: Scroll) {
        let lines = match scroll {
            Scroll::Lines(lines) => lines,
            Scroll::Pages(pages) => pages * self.page_lines as isize,
        };
        self.first_line = self.first_line.saturating_add_signed(lines);
    }

    /// Draws as much of `frame` as fits above the line of help.
    pub fn draw(&mut self, frame: &Frame) -> io::Result<()> {
        let (columns, rows) = match terminal::window_size() {
            Ok(size) if size.columns > 0 && size.rows > 0 => (size.columns, size.rows),
            _ => DEFAULT_SIZE,
        };
        self.page_lines = rows - 1;
        let hidden = frame.lines.len().saturating_sub(self.page_lines.into());
        self.first_line = self.first_line.min(hidden);
        let help = match hidden {
            0 => "q: quit".to_owned(),
            _ => format!("q: quit   arrows: scroll ({} more below)", hidden - self.first_line),
        };

        // The frame goes out in one write, so that the terminal never shows half of it.
        let mut buffer = Vec::new();
        for row in 0..rows {
            let (attribute, line) = match frame.lines.get(self.first_line + usize::from(row)) {
                _ if row == self.page_lines => (Attribute::Reset, help.as_str()),
                Some((style, line)) => (attribute(*style), line.as_str()),
                None => (Attribute::Reset, ""),
            };
            queue!(
                buffer,
                cursor::MoveTo(0, row),
                Clear(ClearType::UntilNewLine),
                SetAttribute(attribute),
                Print(clip(line, columns.into())),
                SetAttribute(Attribute::Reset)
            )?;
        }
        io::stdout().write_all(&buffer)?;
        io::stdout().flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(
            io::stdout(),
            cursor::Show,
            terminal::EnableLineWrap,
            terminal::LeaveAlternateScreen
        );
        let _ = terminal::disable_raw_mode();
    }
}

fn attribute(style: Style) -> Attribute {
    match style {
        Style::Normal => Attribute::Reset,
        Style::Problem => Attribute::Bold,
        Style::Headings => Attribute::Reverse,
    }
}

fn read_terminal(on_input: impl Fn(Input)) {
    while let Ok(event) = event::read() {
        let input = match event {
            Event::Key(key) => key_binding(key),
            Event::Resize(..) => Some(Input::Resize),
            _ => None,
        };
        if let Some(input) = input {
            on_input(input);
        }
    }
    on_input(Input::Quit);
}

fn key_binding(key: KeyEvent) -> Option<Input> {
    let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
    Some(match key.code {
        KeyCode::Char('q') => Input::Quit,
        // In raw mode these arrive as keys, and not as a signal or the end of the input.
        KeyCode::Char('c' | 'd') if has_control => Input::Quit,
        KeyCode::Up | KeyCode::Char('k') => Input::Scroll(Scroll::Lines(-1)),
        KeyCode::Down | KeyCode::Char('j') => Input::Scroll(Scroll::Lines(1)),
        KeyCode::PageUp => Input::Scroll(Scroll::Pages(-1)),
        KeyCode::PageDown => Input::Scroll(Scroll::Pages(1)),
        _ => return None,
    })
}

/// Cuts a line that is too long at the start of a word, so that half a number is never shown.
fn clip(line: &str, columns: usize) -> &str {
    let mut width = 0;
    for (index, c) in line.char_indices() {
        width += c.width().unwrap_or(0);
        if width > columns {
            let word_start = if c == ' ' { None } else { line[..index].rfind(' ') };
            return line[..word_start.unwrap_or(index)].trim_end();
        }
    }
    line
}
