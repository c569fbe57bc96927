//! `eyewall top`.

mod activity;
mod screen;

use std::{
    io::{self, Write},
    num::NonZeroU64,
    sync::mpsc::sync_channel,
    thread,
    time::{Duration, Instant},
};

use eyewall_runtime::{Control, ControlError, Result, status::Status};

use self::{
    activity::{Bottleneck, Load},
    screen::{Input, Screen},
};
use crate::{
    status,
    table::Table,
    text::{amount, latency, or_dash, percent, plain},
};

/// The first frame comes early.
const FIRST_DELAY: Duration = Duration::from_millis(250);

enum Event {
    Frame(Result<String, ControlError>),
    Input(Input),
}

/// Fills the terminal, or else prints each frame below the last.
pub fn run(control: Control, delay: Duration, count: Option<NonZeroU64>) -> Result {
    let first = control.status()?;
    if count.is_some() || !Screen::is_there() {
        let count = count.map_or(usize::MAX, |count| count.get() as usize);
        let mut frames = frames(control, first, delay, delay).take(count);
        return frames.try_for_each(|frame| Ok(writeln!(io::stdout(), "{}", frame?)?));
    }

    let (events, inbox) = sync_channel(16);
    let (inputs, mut shown) = (events.clone(), status::summary(&first));
    let mut screen = Screen::open(move |input| drop(inputs.send(Event::Input(input))))?;
    // On a thread of its own, so that keys are heard while a supervisor is slow to answer.
    let mut frames = frames(control, first, delay.min(FIRST_DELAY), delay);
    thread::spawn(move || frames.try_for_each(|frame| events.send(Event::Frame(frame)).ok()));
    loop {
        screen.draw(&shown)?;
        match inbox.recv()? {
            Event::Frame(Ok(frame)) => shown = frame,
            Event::Frame(Err(ControlError::Ended)) => return Err(ControlError::Ended.into()),
            Event::Frame(Err(error)) => shown = plain(&format!("problem: {error}")),
            Event::Input(Input::Quit) => return Ok(()),
            Event::Input(Input::Scroll(lines)) => screen.scroll(lines),
        }
    }
}

fn frames(
    control: Control,
    mut before: Status,
    first_delay: Duration,
    delay: Duration,
) -> impl Iterator<Item = Result<String, ControlError>> {
    let mut since = Instant::now();
    [first_delay].into_iter().chain(std::iter::repeat(delay)).map(move |delay| {
        thread::sleep(delay);
        let now = control.status()?;
        let frame = frame(&before, &now, since.elapsed());
        (before, since) = (now, Instant::now());
        Ok(frame)
    })
}

fn frame(before: &Status, now: &Status, span: Duration) -> String {
    let all = activity::between(before, now, span);
    let verdict = match activity::bottleneck(&all) {
        Bottleneck::Component(component, load) if component.is_spout => {
            format!("{} (a spout, busy {})", plain(&component.name), percent(load.busy))
        }
        Bottleneck::Component(component, load) => {
            let (busy, queue) = (percent(load.busy), percent(load.queue));
            format!("{} (busy {busy}, queue {queue} full)", plain(&component.name))
        }
        Bottleneck::LanesOf(component, load) => {
            let (name, blocked) = (plain(&component.name), percent(load.blocked));
            format!("the lanes out of {name} (blocked {blocked})")
        }
        Bottleneck::Unknown => "unknown".to_owned(),
        Bottleneck::None => "none".to_owned(),
    };
    // The padding keeps the columns still from one frame to the next.
    let mut table = Table::new([
        "<COMPONENT",
        "EXE",
        " IN/s",
        "OUT/s",
        "FAIL/s",
        "QUEUE",
        "BUSY",
        "BLOCK",
        "   P50",
        "   P99",
        " P99.9",
    ]);
    for activity in &all {
        let share = |of: fn(Load) -> f64| or_dash(activity.load.map(of).map(percent));
        let queue = if activity.component.is_spout { "-".into() } else { share(|load| load.queue) };
        let [p50, p99, p999] = [50.0, 99.0, 99.9].map(|p| latency(activity.latency.percentile(p)));
        table.row([
            &activity.component.name,
            &activity.executors,
            &amount(activity.taken),
            &amount(activity.emitted),
            &amount(activity.failed),
            &queue,
            &share(|load| load.busy),
            &share(|load| load.blocked),
            &p50,
            &p99,
            &p999,
        ]);
    }
    format!("{}bottleneck: {verdict}\n\n{table}", status::summary(now))
}
