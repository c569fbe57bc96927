//! Tries a call to the outside again, with back-off.

use std::{
    fmt::Display,
    io,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use nix::errno::Errno;

use crate::{RunError, sync::Lock};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// How long the system may be short of something that a run needs.
const SHORTAGE_TIMEOUT: Duration = Duration::from_secs(5);

/// An error that may be due to a shortage.
pub(crate) trait Refusal: Display {
    /// Returns whether the system lacks memory, descriptors, threads or an address, so that the same
    /// call may succeed in a moment.
    fn is_shortage(&self) -> bool;
}

impl Refusal for io::Error {
    fn is_shortage(&self) -> bool {
        use Errno::{EADDRINUSE, EADDRNOTAVAIL, EAGAIN, EMFILE, ENFILE, ENOBUFS, ENOMEM};
        matches!(
            self.raw_os_error().map(Errno::from_raw),
            Some(EADDRINUSE | EADDRNOTAVAIL | EAGAIN | EMFILE | ENFILE | ENOBUFS | ENOMEM)
        )
    }
}

impl Refusal for eyewall_shm::Error {
    fn is_shortage(&self) -> bool {
        match self {
            Self::NoSpace { .. } => true,
            // Reserving memory also fails for a limit on the size of files, which can be raised.
            Self::Io { cause, .. } => {
                cause.is_shortage() || cause.kind() == io::ErrorKind::FileTooLarge
            }
            _ => false,
        }
    }
}

/// Calls `attempt` until it succeeds or a shortage has lasted for five seconds. Any other error is
/// returned at once.
pub(crate) fn retry_shortage<T, E: Refusal>(
    doing: &str,
    is_cancelled: &mut dyn FnMut() -> bool,
    mut attempt: impl FnMut() -> Result<T, E>,
) -> Result<T, RunError> {
    let until_answered = || match attempt() {
        Err(error) if error.is_shortage() => Err(error),
        answer => Ok(answer),
    };
    let answer = retry(doing, SHORTAGE_TIMEOUT, is_cancelled, until_answered)?;
    answer.map_err(RunError::while_trying_to(doing))
}

/// Starts a thread, and waits out a shortage. `builder` is called for each attempt.
pub(crate) fn spawn_thread<T: Send + 'static>(
    mut builder: impl FnMut() -> thread::Builder,
    run: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, RunError> {
    // A failed attempt drops its closure, so the closure only shares the work.
    let work = Arc::new(Lock::new(Some(run)));
    retry_shortage("start a thread", &mut || false, || {
        let work = work.clone();
        builder().spawn(move || {
            let run = work.lock().take().expect("only one attempt succeeds");
            run()
        })
    })
}

/// Calls `attempt` until it succeeds, `timeout` has passed, or `is_cancelled` returns true.
/// `doing` completes the words "cannot ..." in the warning and in the error.
pub(crate) fn retry<T, E: Display>(
    doing: &str,
    timeout: Duration,
    is_cancelled: &mut dyn FnMut() -> bool,
    mut attempt: impl FnMut() -> Result<T, E>,
) -> Result<T, RunError> {
    let deadline = Instant::now() + timeout;
    let mut pause = FIRST_PAUSE;
    loop {
        let error = match attempt() {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        if Instant::now() >= deadline {
            return Err(RunError::while_trying_to(doing)(error));
        }
        if pause == FIRST_PAUSE {
            tracing::warn!("cannot {doing}: {error}; trying again for {timeout:?}");
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
        if is_cancelled() {
            return Err(RunError::Aborted);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    #[test]
    fn a_call_is_tried_until_it_succeeds_times_out_or_is_cancelled() {
        let mut answers = [Err("not yet"), Err("not yet"), Ok(7)].into_iter();
        assert_eq!(retry("ask", LONG, &mut || false, || answers.next().unwrap()), Ok(7));

        let refuse = || Err::<(), _>("no");
        let error = retry("ask", FIRST_PAUSE, &mut || false, refuse).unwrap_err();
        assert_eq!(error.to_string(), "cannot ask: no");
        assert_eq!(retry("ask", LONG, &mut || true, refuse), Err(RunError::Aborted));
    }

    #[test]
    fn only_a_shortage_is_waited_out() {
        let ask = |first: Errno| {
            let mut answers = [Err(io::Error::from(first)), Ok(7)].into_iter();
            retry_shortage("ask", &mut || false, || answers.next().unwrap())
        };
        assert_eq!(ask(Errno::EMFILE), Ok(7));
        let error = ask(Errno::EACCES).unwrap_err().to_string();
        assert_eq!(error, "cannot ask: Permission denied (os error 13)");
    }

    #[test]
    fn a_thread_that_the_system_refuses_at_first_is_started_later() {
        // No address space has room for the first stack.
        let mut sizes = [1 << 60, 1 << 20].into_iter();
        let builder = || thread::Builder::new().stack_size(sizes.next().unwrap());
        assert_eq!(spawn_thread(builder, || 7).unwrap().join().unwrap(), 7);
        assert_eq!(sizes.next(), None);
    }
}
