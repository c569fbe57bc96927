//! One frame of `eyewall top`, as lines of text.

use std::fmt;

use eyewall_runtime::{
    ControlError,
    activity::{Activity, Interval, bottleneck},
    status::Status,
};

use crate::{
    status,
    table::{
        Column::{Left, Right},
        Table,
    },
    text::{amount, escape, latency, or_dash, percent},
};

pub struct Frame {
    pub lines: Vec<(Style, String)>,
}

#[derive(Clone, Copy)]
pub enum Style {
    Normal,
    Problem,
    Headings,
}

impl Frame {
    /// The headline, the problems and the warnings, which is all that one status can show.
    pub fn summary(status: &Status) -> Self {
        let mut lines = vec![(Style::Normal, status::headline(status))];
        lines.extend(status::checkpoints(status).map(|line| (Style::Normal, line)));
        for line in status::problems(status).into_iter().chain(status::held_threads(status)) {
            lines.push((Style::Problem, line));
        }
        Self { lines }
    }

    pub fn error(error: &ControlError) -> Self {
        Self { lines: vec![(Style::Problem, format!("problem: {}", escape(&error.to_string())))] }
    }

    pub fn new(interval: &Interval<'_>) -> Self {
        let activities = interval.activities();
        let Self { mut lines } = Self::summary(interval.now);
        let bottleneck = bottleneck::find(&activities).to_string();
        lines.push((Style::Normal, format!("bottleneck: {}", escape(&bottleneck))));
        for table in [table(&activities)].into_iter().chain(status::event_time(interval.now)) {
            lines.push((Style::Normal, String::new()));
            for (index, row) in table.lines().enumerate() {
                let style = if index == 0 { Style::Headings } else { Style::Normal };
                lines.push((style, row.to_owned()));
            }
        }
        Self { lines }
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|(_, line)| writeln!(f, "{line}"))
    }
}

fn table(activities: &[Activity<'_>]) -> String {
    // The padding in the headings keeps the columns still from one frame to the next.
    let mut table = Table::new([
        Left("COMPONENT"),
        Right("EXE"),
        Right(" IN/s"),
        Right("OUT/s"),
        Right("FAIL/s"),
        Right("QUEUE"),
        Right("BUSY"),
        Right("BLOCK"),
        Right("   P50"),
        Right("   P99"),
        Right(" P99.9"),
    ]);
    for activity in activities {
        let load = activity.load;
        let queue = load.filter(|_| !activity.component.is_spout).map(|load| percent(load.queue));
        table.row([
            &activity.component.name,
            &activity.executors,
            &amount(activity.input_rate),
            &amount(activity.output_rate),
            &amount(activity.failure_rate),
            &or_dash(queue),
            &or_dash(load.map(|load| percent(load.busy))),
            &or_dash(load.map(|load| percent(load.blocked))),
            &latency(activity.latency.percentile(50.0)),
            &latency(activity.latency.percentile(99.0)),
            &latency(activity.latency.percentile(99.9)),
        ]);
    }
    table.to_string()
}
