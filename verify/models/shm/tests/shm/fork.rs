//! Gives each model its own value of a static, as if it were a process.
//!
//! Models run side by side in one process, and loom's objects mean nothing outside the model that
//! made them. Loom runs all the threads of a model on one real thread, so that thread names the model.

use std::{
    sync::{Mutex, MutexGuard},
    thread::{self, ThreadId},
};

#[path = "../../../../../shm/src/fork.rs"]
mod shipped;

pub(crate) use shipped::DropInOwner;

pub(crate) struct PerProcess<T: 'static>(Mutex<Vec<(ThreadId, &'static shipped::PerProcess<T>)>>);

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.of_this_model().lock()
    }

    fn of_this_model(&self) -> &'static shipped::PerProcess<T> {
        let model = thread::current().id();
        let mut values = self.0.lock().unwrap();
        if let Some((_, value)) = values.iter().find(|(owner, _)| *owner == model) {
            return value;
        }
        let value = Box::leak(Box::new(shipped::PerProcess::new()));
        values.push((model, value));
        value
    }
}

#[test]
fn a_model_does_not_see_the_statics_of_another() {
    static COUNT: PerProcess<u32> = PerProcess::new();
    *COUNT.lock() += 1;
    assert_eq!(thread::spawn(|| *COUNT.lock()).join().unwrap(), 0);
    assert_eq!(*COUNT.lock(), 1);
}
