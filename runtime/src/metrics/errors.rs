//! The last errors that a task has reported.

use std::{collections::VecDeque, time::SystemTime};

use crate::{status::TaskError, sync::Lock};

/// How many of a task's last errors the status keeps.
const ERRORS_PER_TASK: usize = 4;
/// The most bytes that the status keeps of one error.
const ERROR_BYTES: usize = 2048;

#[derive(Debug, Default)]
pub(crate) struct RecentErrors(Lock<VecDeque<TaskError>>);

impl RecentErrors {
    pub(crate) fn add(&self, message: &str) {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut errors = self.0.lock();
        if errors.len() == ERRORS_PER_TASK {
            errors.pop_front();
        }
        errors.push_back(TaskError { time, message: shorten(message) });
    }

    pub(crate) fn read(&self) -> Vec<TaskError> {
        self.0.lock().iter().cloned().collect()
    }
}

/// Keeps both ends of a long message, since a stack trace may have its cause at either.
fn shorten(message: &str) -> String {
    const GAP: &str = " [...] ";

    if message.len() <= ERROR_BYTES {
        return message.to_owned();
    }
    let half = (ERROR_BYTES - GAP.len()) / 2;
    let start = &message[..message.floor_char_boundary(half)];
    let end = &message[message.ceil_char_boundary(message.len() - half)..];
    [start, GAP, end].concat()
}

#[test]
fn only_the_last_errors_are_kept_and_each_has_a_bounded_length() {
    let errors = RecentErrors::default();
    for number in 0..10 {
        errors.add(&format!("{number}{}!", "é".repeat(ERROR_BYTES)));
    }
    let kept = errors.read();
    assert_eq!(String::from_iter(kept.iter().map(|error| &error.message[..1])), "6789");
    for TaskError { message, .. } in kept {
        assert!(message.len() <= ERROR_BYTES && message.ends_with("é!"));
    }
}
