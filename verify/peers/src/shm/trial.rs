//! One timed run of a transport: the part that this process plays, and the part of its child.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Instant,
};

use core_affinity::CoreId;
use nix::sys::{prctl, signal::Signal};

use super::{Service, Transport, fill};
use crate::Result;

const SHM: &str = "/dev/shm";

/// Starts the child if it is not running, and gives its next line.
type Hear<'a> = &'a mut dyn FnMut() -> Result<String>;

pub struct Trial {
    messages: u64,
    lead: fn(&Path, u64, Hear) -> Result<f64>,
    follow: fn(&Path, u64) -> Result,
}

impl Trial {
    /// Millions of messages a second, one way, published `BATCH` at a time.
    pub fn stream<T: Transport<WORDS>, const WORDS: usize, const BATCH: usize>(
        messages: u64,
    ) -> Self {
        Self { messages, lead: produce::<T, WORDS, BATCH>, follow: consume::<T, WORDS> }
    }

    /// Nanoseconds there and back.
    pub fn round_trip<T: Transport<WORDS>, const WORDS: usize>(messages: u64) -> Self {
        Self { messages, lead: ping::<T, WORDS>, follow: pong::<T, WORDS> }
    }

    /// Nanoseconds from a request to its reply.
    pub fn calls<S: Service<WORDS>, const WORDS: usize>(messages: u64) -> Self {
        Self { messages, lead: call::<S, WORDS>, follow: serve::<S, WORDS> }
    }

    /// Thousands of messages a second, one way.
    pub fn slow_stream<T: Transport<WORDS>, const WORDS: usize>(messages: u64) -> Self {
        let lead: fn(&Path, u64, Hear) -> _ =
            |folder, messages, hear| Ok(1e3 * produce::<T, WORDS, 1>(folder, messages, hear)?);
        Self { messages, lead, follow: consume::<T, WORDS> }
    }

    /// `side` is 0 for ours, and counts the peers from 1.
    pub fn lead(&self, workload: &str, side: usize) -> Result<f64> {
        let cores = core_affinity::get_core_ids().unwrap_or_default();
        let [ours, theirs, ..] = cores[..] else { return Err("this needs two cores".into()) };
        let folder = tempfile::Builder::new().prefix("eyewall-peers-").tempdir_in(SHM)?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["child", "shm", workload, &side.to_string()]).arg(folder.path());
        command.arg(theirs.id.to_string()).stdout(Stdio::piped());
        let mut child = None;
        let mut hear = || {
            if child.is_none() {
                let mut process = command.spawn()?;
                let lines = BufReader::new(process.stdout.take().expect("it is piped")).lines();
                child = Some((process, lines));
            }
            let line = child.as_mut().and_then(|(_, lines)| lines.next());
            Ok(line.ok_or("the child has failed")??)
        };
        // On a thread of its own, so that the pinning ends with the run.
        let figure = thread::scope(|scope| {
            let lead =
                || pin(ours).and_then(|()| (self.lead)(folder.path(), self.messages, &mut hear));
            scope.spawn(lead).join().expect("the run does not panic")
        });
        if let Some((mut process, _)) = child {
            process.wait()?;
        }
        sweep(folder.path())?;
        figure
    }

    pub fn follow(&self, folder: &Path, core: usize) -> Result {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        pin(CoreId { id: core })?;
        (self.follow)(folder, self.messages)
    }
}

/// Removes what a side has left beside `folder` under its name, as iceoryx2 does.
fn sweep(folder: &Path) -> Result {
    for entry in fs::read_dir(SHM)? {
        let path = entry?.path();
        if path.is_file() && path.to_string_lossy().starts_with(&*folder.to_string_lossy()) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

fn pin(core: CoreId) -> Result {
    core_affinity::set_for_current(core).then_some(()).ok_or("could not pin a thread".into())
}

/// The untimed messages that come first, and touch every page.
fn warm_up(messages: u64) -> u64 {
    messages / 4
}

fn produce<T: Transport<WORDS>, const WORDS: usize, const BATCH: usize>(
    folder: &Path,
    messages: u64,
    hear: Hear,
) -> Result<f64> {
    let mut writer = T::create(&folder.join("there"))?;
    hear()?;
    for first in (0..warm_up(messages) + messages).step_by(BATCH) {
        T::write(&mut writer, first, BATCH)?;
    }
    Ok(hear()?.parse()?)
}

fn consume<T: Transport<WORDS>, const WORDS: usize>(folder: &Path, messages: u64) -> Result {
    let mut reader = T::open(&folder.join("there"))?;
    println!("ready");
    let mut tally = Tally::default();
    tally.read_until::<T, WORDS>(&mut reader, warm_up(messages))?;
    let (start, untimed) = (Instant::now(), tally.count);
    tally.read_until::<T, WORDS>(&mut reader, warm_up(messages) + messages)?;
    let rate = (tally.count - untimed) as f64 / start.elapsed().as_secs_f64() / 1e6;
    tally.check::<WORDS>()?;
    drop(reader);
    println!("{rate}");
    Ok(())
}

fn ping<T: Transport<WORDS>, const WORDS: usize>(
    folder: &Path,
    messages: u64,
    hear: Hear,
) -> Result<f64> {
    let mut writer = T::create(&folder.join("there"))?;
    hear()?;
    let mut reader = T::open(&folder.join("back"))?;
    let (mut tally, mut start) = (Tally::default(), Instant::now());
    for number in 0..warm_up(messages) + messages {
        if number == warm_up(messages) {
            start = Instant::now();
        }
        T::write(&mut writer, number, 1)?;
        tally.read_until::<T, WORDS>(&mut reader, number + 1)?;
    }
    let nanoseconds = start.elapsed().as_nanos() as f64 / messages as f64;
    T::write(&mut writer, tally.count, 1)?;
    hear()?;
    tally.check::<WORDS>().map(|()| nanoseconds)
}

fn pong<T: Transport<WORDS>, const WORDS: usize>(folder: &Path, messages: u64) -> Result {
    let mut reader = T::open(&folder.join("there"))?;
    let mut writer = T::create(&folder.join("back"))?;
    println!("ready");
    let mut tally = Tally::default();
    for number in 0..warm_up(messages) + messages {
        tally.read_until::<T, WORDS>(&mut reader, number + 1)?;
        T::write(&mut writer, number, 1)?;
    }
    // One more message says that the last answer has been read.
    tally.read_until::<T, WORDS>(&mut reader, tally.count + 1)?;
    tally.check::<WORDS>()?;
    drop((reader, writer));
    println!("done");
    Ok(())
}

fn call<S: Service<WORDS>, const WORDS: usize>(
    folder: &Path,
    messages: u64,
    hear: Hear,
) -> Result<f64> {
    let mut client = S::client(&folder.join("service"))?;
    hear()?;
    let mut request = [0; WORDS];
    let mut start = Instant::now();
    for number in 0..warm_up(messages) + messages {
        if number == warm_up(messages) {
            start = Instant::now();
        }
        fill(&mut request, number);
        if S::call(&mut client, &request)? != request {
            return Err("a reply is not that of its request".into());
        }
    }
    Ok(start.elapsed().as_nanos() as f64 / messages as f64)
}

fn serve<S: Service<WORDS>, const WORDS: usize>(folder: &Path, messages: u64) -> Result {
    let mut server = S::server(&folder.join("service"))?;
    println!("ready");
    (0..warm_up(messages) + messages).try_for_each(|_| S::echo(&mut server))
}

/// The number of messages that have been read, and the sum of all their words.
#[derive(Default)]
struct Tally {
    count: u64,
    sum: u64,
}

impl Tally {
    #[inline(always)]
    fn read_until<T: Transport<WORDS>, const WORDS: usize>(
        &mut self,
        reader: &mut T::Reader,
        total: u64,
    ) -> Result {
        let Self { mut count, mut sum } = *self;
        while count < total {
            T::read(reader, |message| {
                count += 1;
                sum = message.iter().fold(sum, |sum, &word| sum.wrapping_add(word));
            })?;
        }
        *self = Self { count, sum };
        Ok(())
    }

    fn check<const WORDS: usize>(&self) -> Result {
        let (count, words) = (self.count, WORDS as u64);
        let expected = words * (count * (count - 1) / 2) + count * (words * (words - 1) / 2);
        (self.sum == expected).then_some(()).ok_or("the messages do not add up".into())
    }
}
