//! Waiting for conditions, with a deadline.

use std::{
    sync::{Arc, Condvar, Mutex},
    thread,
    time::{Duration, Instant},
};

/// Far longer than anything takes on a busy machine.
pub const DEADLINE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < DEADLINE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// The value of a figure once it has stood still for a tenth of a second. A busy machine can make
/// that early, so assert only what holds on the way too, such as an upper bound.
#[track_caller]
pub fn settled<T: PartialEq>(mut figure: impl FnMut() -> T) -> T {
    let (mut last, mut since) = (figure(), Instant::now());
    wait_until("a figure stands still", || {
        let now = figure();
        if now != last {
            (last, since) = (now, Instant::now());
        }
        since.elapsed() > Duration::from_millis(100)
    });
    last
}

/// A list that tasks add to and the test reads. Clones share it.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Clone> Log<T> {
    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    pub fn sorted_by<K: Ord>(&self, key: impl FnMut(&T) -> K) -> Vec<T> {
        let mut all = self.all();
        all.sort_by_key(key);
        all
    }

    pub fn sorted(&self) -> Vec<T>
    where
        T: Ord,
    {
        self.sorted_by(T::clone)
    }

    /// All entries, once there are `count` or more.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<T> {
        wait_until(&format!("{count} entries are logged"), || self.count() >= count);
        self.all()
    }
}

/// Blocks tasks until the test opens it. Clones share it.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    pub fn is_open(&self) -> bool {
        *self.0.0.lock().unwrap()
    }

    /// Outlasts the test's own deadline, so that it cannot make a test pass by giving way.
    pub fn pass(&self) {
        let (open, changed) = &*self.0;
        let waited = changed.wait_timeout_while(open.lock().unwrap(), 2 * DEADLINE, |open| !*open);
        assert!(*waited.unwrap().0, "the gate was never opened");
    }
}
