//! Aeron IPC through its C client: an exclusive publication, claimed in place, and a spinning reader.
//!
//! The media driver is a third process, with one thread that may run on either core. The log is
//! allocated and touched before the run, and has three terms of `TERM` bytes.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    hint::spin_loop,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::Path,
    process::{Child, Command, Stdio},
    ptr::{null, null_mut},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sched::{sched_getaffinity, sched_setaffinity},
    sys::{prctl, signal::Signal},
    unistd::Pid,
};

use super::{Transport, fill};
use crate::Result;

/// A pointer to one of the client's objects.
type Handle = *mut c_void;
type FragmentHandler = unsafe extern "C" fn(*mut c_void, *const u8, usize, Handle);

#[repr(C)]
struct Claim {
    frame_header: *mut u8,
    data: *mut u8,
    length: usize,
}

#[link(name = "aeron_driver_static", kind = "static")]
unsafe extern "C" {
    fn aeron_errmsg() -> *const c_char;
    fn aeron_context_init(context: *mut Handle) -> c_int;
    fn aeron_context_set_dir(context: Handle, directory: *const c_char) -> c_int;
    fn aeron_context_set_pre_touch_mapped_memory(context: Handle, value: bool) -> c_int;
    fn aeron_context_close(context: Handle) -> c_int;
    fn aeron_init(client: *mut Handle, context: Handle) -> c_int;
    fn aeron_start(client: Handle) -> c_int;
    fn aeron_close(client: Handle) -> c_int;
    fn aeron_async_add_exclusive_publication(
        pending: *mut Handle,
        client: Handle,
        uri: *const c_char,
        stream: i32,
    ) -> c_int;
    fn aeron_async_add_exclusive_publication_poll(added: *mut Handle, pending: Handle) -> c_int;
    fn aeron_async_add_subscription(
        pending: *mut Handle,
        client: Handle,
        uri: *const c_char,
        stream: i32,
        on_available: *const c_void,
        available_data: *const c_void,
        on_unavailable: *const c_void,
        unavailable_data: *const c_void,
    ) -> c_int;
    fn aeron_async_add_subscription_poll(added: *mut Handle, pending: Handle) -> c_int;
    fn aeron_exclusive_publication_try_claim(
        publication: Handle,
        len: usize,
        claim: *mut Claim,
    ) -> i64;
    fn aeron_buffer_claim_commit(claim: *mut Claim) -> c_int;
    fn aeron_subscription_poll(
        subscription: Handle,
        handler: FragmentHandler,
        data: *mut c_void,
        limit: usize,
    ) -> c_int;
}

/// A claim that returns less than this has failed for good. The codes from here to -1 mean "again".
const LAST_TEMPORARY_FAILURE: i64 = -3;
const FRAGMENTS_IN_A_POLL: usize = 256;
const DRIVER_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Aeron<const TERM: usize>;

/// A client, with its one publication or subscription.
pub struct End {
    context: Handle,
    client: Handle,
    port: Handle,
    _driver: Option<Driver>,
}

struct Driver(Child);

impl Driver {
    fn start(directory: &Path) -> Result<Self> {
        let mut command = Command::new(env!("AERON_DRIVER"));
        command.env("AERON_DIR", directory).env("AERON_THREADING_MODE", "SHARED");
        command.env("AERON_TERM_BUFFER_SPARSE_FILE", "false").stdout(Stdio::null());
        // This thread is pinned, but the process's first thread is not.
        let all_cores = sched_getaffinity(Pid::this())?;
        let prepare = move || {
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            Ok(sched_setaffinity(Pid::from_raw(0), &all_cores)?)
        };
        // SAFETY: between fork and exec the closure only makes system calls.
        let driver = Self(unsafe { command.pre_exec(prepare) }.spawn()?);
        let start = Instant::now();
        while !directory.join("cnc.dat").exists() {
            if start.elapsed() > DRIVER_TIMEOUT {
                return Err("Aeron's driver did not start".into());
            }
            thread::sleep(Duration::from_millis(1));
        }
        Ok(driver)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn check(status: c_int) -> Result<c_int> {
    if status >= 0 {
        return Ok(status);
    }
    // SAFETY: this returns the calling thread's last message, which ends with a zero.
    Err(unsafe { CStr::from_ptr(aeron_errmsg()) }.to_string_lossy().into())
}

impl End {
    /// Connects to the run's driver, and publishes or subscribes to the stream for `path`. The run's
    /// first publication starts the driver.
    fn open(path: &Path, term: usize, publishes: bool) -> Result<Self> {
        let directory = path.with_file_name("aeron");
        let _driver = if directory.exists() { None } else { Some(Driver::start(&directory)?) };
        let directory = CString::new(directory.as_os_str().as_bytes())?;
        let uri = CString::new(format!("aeron:ipc?term-length={term}"))?;
        let stream = if path.ends_with("there") { 1 } else { 2 };
        let mut end = Self { context: null_mut(), client: null_mut(), port: null_mut(), _driver };
        let mut pending = null_mut();
        // SAFETY: each handle has been set by the call before, and the strings outlive the calls.
        unsafe {
            check(aeron_context_init(&mut end.context))?;
            check(aeron_context_set_dir(end.context, directory.as_ptr()))?;
            check(aeron_context_set_pre_touch_mapped_memory(end.context, true))?;
            check(aeron_init(&mut end.client, end.context))?;
            check(aeron_start(end.client))?;
            let (client, uri, none) = (end.client, uri.as_ptr(), null());
            let poll = if publishes {
                check(aeron_async_add_exclusive_publication(&mut pending, client, uri, stream))?;
                aeron_async_add_exclusive_publication_poll
            } else {
                let pending = &mut pending;
                check(aeron_async_add_subscription(
                    pending, client, uri, stream, none, none, none, none,
                ))?;
                aeron_async_add_subscription_poll
            };
            while check(poll(&mut end.port, pending))? == 0 {
                thread::sleep(Duration::from_millis(1));
            }
        }
        Ok(end)
    }
}

impl Drop for End {
    fn drop(&mut self) {
        // SAFETY: nothing uses the handles after this, and both calls accept a null one.
        unsafe {
            aeron_close(self.client);
            aeron_context_close(self.context);
        }
    }
}

/// # Safety
///
/// `each` must point to an `F`, and `bytes` to `len` bytes that are aligned for words.
unsafe extern "C" fn on_fragment<F: FnMut(&[u64; WORDS]), const WORDS: usize>(
    each: *mut c_void,
    bytes: *const u8,
    len: usize,
    _header: Handle,
) {
    assert_eq!(len, 8 * WORDS);
    // SAFETY: the caller promises both.
    unsafe { (*each.cast::<F>())(&*bytes.cast()) }
}

fn poll<F: FnMut(&[u64; WORDS]), const WORDS: usize>(end: &End, each: &mut F) -> Result<c_int> {
    let (handler, each) = (on_fragment::<F, WORDS>, std::ptr::from_mut(each).cast());
    // SAFETY: the port is a subscription, and Aeron aligns each message to 32 bytes.
    check(unsafe { aeron_subscription_poll(end.port, handler, each, FRAGMENTS_IN_A_POLL) })
}

impl<const TERM: usize, const WORDS: usize> Transport<WORDS> for Aeron<TERM> {
    type Writer = End;
    type Reader = End;

    fn create(path: &Path) -> Result<End> {
        End::open(path, TERM, true)
    }

    fn open(path: &Path) -> Result<End> {
        End::open(path, TERM, false)
    }

    #[inline(always)]
    fn write(end: &mut End, first: u64, count: usize) -> Result {
        let mut claim = Claim { frame_header: null_mut(), data: null_mut(), length: 0 };
        for number in first..first + count as u64 {
            // SAFETY: the port is a publication, and a claim that succeeds has the aligned bytes
            // that were asked for.
            unsafe {
                loop {
                    match aeron_exclusive_publication_try_claim(end.port, 8 * WORDS, &mut claim) {
                        0.. => break,
                        LAST_TEMPORARY_FAILURE..0 => spin_loop(),
                        code => return Err(format!("Aeron's claim failed with {code}").into()),
                    }
                }
                fill::<WORDS>(&mut *claim.data.cast(), number);
                aeron_buffer_claim_commit(&mut claim);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn read(end: &mut End, mut each: impl FnMut(&[u64; WORDS])) -> Result {
        while poll(end, &mut each)? == 0 {
            spin_loop();
        }
        Ok(())
    }
}
