//! The thread that asks for the status at intervals, and keeps what the page shows.

use std::{
    collections::VecDeque,
    io,
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    },
    thread,
    time::{Duration, Instant, SystemTime},
};

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::{
    errors::ErrorLog,
    view::{self, Point},
};
use crate::{activity::Interval, admin::control::Control, status::Status, sync::Lock};

const PERIOD_WHILE_WATCHED: Duration = Duration::from_secs(1);
const PERIOD: Duration = Duration::from_secs(5);
/// The charts go back five minutes, which are at most this many samples.
const HISTORY_SECONDS: usize = 300;

/// What `page/data.json` holds.
#[derive(Default, Serialize)]
struct Data {
    /// It is `None` until there have been two samples.
    view: Option<Json>,
    /// Why the latest sample could not be taken.
    failure: Option<String>,
    history: VecDeque<Point>,
    errors: ErrorLog,
}

/// The sampler's results. Its thread ends when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Samples {
    data: Arc<Lock<Data>>,
    visits: SyncSender<()>,
}

impl Samples {
    pub(super) fn start(control: Control) -> io::Result<Self> {
        let data = Arc::new(Lock::default());
        let (send_visit, visits) = mpsc::sync_channel(1);
        let sampler = Sampler { control, data: data.clone(), visits, visited_at: None, last: None };
        // Nobody joins it, since it may be waiting for a supervisor that could not be started.
        thread::Builder::new().name("eyewall-page".into()).spawn(move || sampler.run())?;
        Ok(Self { data, visits: send_visit })
    }

    /// Returns the data, and makes the samples more frequent for a while.
    pub(super) fn to_json(&self) -> String {
        // If the channel is full, the sampler is about to hear of another visit.
        let _ = self.visits.try_send(());
        json!(*self.data.lock()).to_string()
    }
}

struct Sampler {
    control: Control,
    data: Arc<Lock<Data>>,
    visits: Receiver<()>,
    visited_at: Option<Instant>,
    last: Option<(Status, Instant)>,
}

impl Sampler {
    fn run(mut self) {
        loop {
            self.sample();
            if !self.wait() {
                return;
            }
        }
    }

    /// Waits until the next sample is due. Returns false if the page has been closed.
    fn wait(&mut self) -> bool {
        let began = Instant::now();
        loop {
            let is_watched = self.visited_at.is_some_and(|at| at.elapsed() < PERIOD);
            let period = if is_watched { PERIOD_WHILE_WATCHED } else { PERIOD };
            let Some(left) = period.checked_sub(began.elapsed()) else { return true };
            match self.visits.recv_timeout(left) {
                Ok(()) => self.visited_at = Some(Instant::now()),
                Err(RecvTimeoutError::Timeout) => return true,
                Err(RecvTimeoutError::Disconnected) => return false,
            }
        }
    }

    fn sample(&mut self) {
        // Most workers answer at once, so this is when they were read, even if one is waited for.
        let asked_at = Instant::now();
        let status = self.control.status();
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let mut data = self.data.lock();
        data.failure = status.as_ref().err().map(ToString::to_string);
        let Ok(now) = status else { return };

        data.errors.add_new(self.last.as_ref().map(|(before, _)| before), &now, time);
        if let Some((before, before_at)) = &self.last {
            let interval = Interval { before, now: &now, length: asked_at - *before_at };
            let (view, point) = view::describe(&interval, time);
            data.view = Some(view);
            data.history.retain(|point| time - point.time <= HISTORY_SECONDS as f64);
            // The system's clock may have been set back.
            if data.history.len() == HISTORY_SECONDS {
                data.history.pop_front();
            }
            data.history.push_back(point);
        }
        self.last = Some((now, asked_at));
    }
}
