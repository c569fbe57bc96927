//! The threads that a ring runs its stages on.

use std::{
    any::Any,
    io,
    sync::mpsc,
    thread::{self, JoinHandle},
};

use super::JoinError;

/// The name of a stage's thread, and the core that it is pinned to. A string converts to a thread
/// of that name that is not pinned.
///
/// ```
/// let thread = eyewall_ring::disruptor::Thread::new("journal").pin(0);
/// ```
#[derive(Clone, Debug)]
pub struct Thread {
    name: String,
    core: Option<usize>,
}

#[derive(Debug)]
pub(super) struct StageThread {
    name: String,
    handle: JoinHandle<Result<(), JoinError>>,
}

impl Thread {
    /// Describes a thread of this name. Linux shows its first 15 bytes.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), core: None }
    }

    /// Pins the thread to a core, which has the kernel's number. This works only on Linux.
    #[must_use]
    pub fn pin(self, core: usize) -> Self {
        Self { core: Some(core), ..self }
    }

    /// Starts the thread, and returns once it is pinned. `body` gets the thread's name.
    pub(super) fn start(
        self,
        body: impl FnOnce(String) -> Result<(), JoinError> + Send + 'static,
    ) -> io::Result<StageThread> {
        let Self { name, core } = self;
        let with_context = |error: io::Error| {
            let place = core.map_or(String::new(), |core| format!(" on core {core}"));
            io::Error::new(error.kind(), format!("cannot start thread {name:?}{place}: {error}"))
        };
        if name.contains('\0') {
            return Err(with_context(io::Error::new(
                io::ErrorKind::InvalidInput,
                "NUL in its name",
            )));
        }
        let (report, pinned) = mpsc::sync_channel(1);
        let own_name = name.clone();
        let main = move || {
            let pinned = core.map_or(Ok(()), pin_this_thread);
            let run = pinned.is_ok();
            // The receiver waits for this, so it cannot have gone.
            let _ = report.send(pinned);
            if run { body(own_name) } else { Ok(()) }
        };
        let handle = thread::Builder::new().name(name.clone()).spawn(main).map_err(with_context)?;
        if let Ok(Err(error)) = pinned.recv() {
            // The join makes sure that the consumer is dropped before the caller gets the error.
            let _ = handle.join();
            return Err(with_context(error));
        }
        Ok(StageThread { name, handle })
    }
}

impl From<&str> for Thread {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<String> for Thread {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

impl StageThread {
    pub(super) fn join(self) -> Result<(), JoinError> {
        let panicked =
            |payload| JoinError::Panicked { thread: self.name, message: panic_message(payload) };
        self.handle.join().map_err(panicked)?
    }
}

fn panic_message(payload: Box<dyn Any + Send>) -> String {
    if let Some(literal) = payload.downcast_ref::<&str>() {
        return (*literal).to_owned();
    }
    payload.downcast_ref::<String>().cloned().unwrap_or_default()
}

#[cfg(all(target_os = "linux", not(eyewall_loom)))]
fn pin_this_thread(core: usize) -> io::Result<()> {
    if core >= 8 * size_of::<libc::cpu_set_t>() {
        return Err(io::Error::from_raw_os_error(libc::EINVAL));
    }
    // SAFETY: all zeros is the empty set, `core` lies within it, and the kernel only reads it.
    let status = unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(core, &mut cores);
        libc::sched_setaffinity(0, size_of_val(&cores), &cores)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(not(all(target_os = "linux", not(eyewall_loom))))]
fn pin_this_thread(_: usize) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux can pin a thread"))
}
