//! `eyewall top`.

mod frame;
mod screen;

use std::{
    io::{self, Write},
    num::NonZeroU64,
    sync::mpsc::sync_channel,
    thread,
    time::{Duration, Instant},
};

use eyewall_runtime::{Control, ControlError, Result, activity::Interval, status::Status};

use self::{
    frame::Frame,
    screen::{Input, Screen},
};

/// The longest wait for the first frame on a terminal, so that it is not left empty.
const FIRST_DELAY: Duration = Duration::from_millis(250);

enum Event {
    Frame(Result<Frame, ControlError>),
    Input(Input),
}

/// Makes each frame from the latest status and the one before it.
struct Sampler {
    control: Control,
    previous: Status,
    previous_at: Instant,
}

impl Sampler {
    fn frame_after(&mut self, delay: Duration) -> Result<Frame, ControlError> {
        thread::sleep(delay);
        let now = self.control.status()?;
        let length = self.previous_at.elapsed();
        self.previous_at += length;
        let frame = Frame::new(&Interval { before: &self.previous, now: &now, length });
        self.previous = now;
        Ok(frame)
    }
}

/// Fills the terminal. With a `count`, or without a terminal, it prints each frame below the last.
pub fn run(control: Control, delay: Duration, count: Option<NonZeroU64>) -> Result {
    let previous = control.status()?;
    let mut sampler = Sampler { control, previous, previous_at: Instant::now() };
    if count.is_none() && Screen::is_available() {
        return run_full_screen(sampler, delay);
    }
    for _ in 0..count.map_or(u64::MAX, NonZeroU64::get) {
        writeln!(io::stdout(), "{}", sampler.frame_after(delay)?)?;
    }
    Ok(())
}

fn run_full_screen(mut sampler: Sampler, delay: Duration) -> Result {
    let (sender, events) = sync_channel(16);
    let input_sender = sender.clone();
    let mut screen = Screen::open(move |input| {
        let _ = input_sender.send(Event::Input(input));
    })?;
    let mut shown = Frame::summary(&sampler.previous);

    // Sampling has its own thread, so that keys work while a supervisor is slow to answer.
    thread::spawn(move || {
        let mut next_delay = delay.min(FIRST_DELAY);
        while sender.send(Event::Frame(sampler.frame_after(next_delay))).is_ok() {
            next_delay = delay;
        }
    });
    loop {
        screen.draw(&shown)?;
        match events.recv()? {
            Event::Frame(Ok(frame)) => shown = frame,
            Event::Frame(Err(error @ ControlError::Ended)) => return Err(error.into()),
            Event::Frame(Err(error)) => shown = Frame::error(&error),
            Event::Input(Input::Quit) => return Ok(()),
            Event::Input(Input::Scroll(scroll)) => screen.scroll(scroll),
            Event::Input(Input::Resize) => {}
        }
    }
}
