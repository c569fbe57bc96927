//! The two yardsticks of a round trip: what the hardware needs, and what the kernel offers.

use std::{
    fs::File,
    hint::spin_loop,
    io::{Read, Write},
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
};

use memmap2::MmapRaw;
use zerocopy::IntoBytes;

use super::{Transport, fill};
use crate::Result;

/// One shared word in each direction, which counts the messages. It can hold only one at a time.
pub struct Atomics {
    map: MmapRaw,
    seen: u64,
}

impl Atomics {
    fn word(&self) -> &AtomicU64 {
        // SAFETY: the mapping is aligned, holds a word, and is reached only through this atomic.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().cast()) }
    }
}

impl Transport<1> for Atomics {
    type Writer = Self;
    type Reader = Self;

    fn create(path: &Path) -> Result<Self> {
        File::create_new(path)?.set_len(8)?;
        Self::open(path)
    }

    fn open(path: &Path) -> Result<Self> {
        let map = MmapRaw::map_raw(&File::options().read(true).write(true).open(path)?)?;
        Ok(Self { map, seen: 0 })
    }

    #[inline(always)]
    fn write(writer: &mut Self, first: u64, count: usize) -> Result {
        writer.word().store(first + count as u64, Ordering::Release);
        Ok(())
    }

    #[inline(always)]
    fn read(reader: &mut Self, mut each: impl FnMut(&[u64; 1])) -> Result {
        loop {
            let count = reader.word().load(Ordering::Acquire);
            if count != reader.seen {
                reader.seen = count;
                each(&[count - 1]);
                return Ok(());
            }
            spin_loop();
        }
    }
}

/// A Unix stream socket, with blocking calls.
pub struct Socket {
    listener: UnixListener,
    stream: Option<UnixStream>,
}

impl<const WORDS: usize> Transport<WORDS> for Socket {
    type Writer = Self;
    type Reader = UnixStream;

    fn create(path: &Path) -> Result<Self> {
        Ok(Self { listener: UnixListener::bind(path)?, stream: None })
    }

    fn open(path: &Path) -> Result<UnixStream> {
        Ok(UnixStream::connect(path)?)
    }

    fn write(socket: &mut Self, first: u64, count: usize) -> Result {
        let stream = match &mut socket.stream {
            Some(stream) => stream,
            none => none.insert(socket.listener.accept()?.0),
        };
        let mut message = [0; WORDS];
        for number in first..first + count as u64 {
            fill(&mut message, number);
            stream.write_all(message.as_bytes())?;
        }
        Ok(())
    }

    fn read(stream: &mut UnixStream, mut each: impl FnMut(&[u64; WORDS])) -> Result {
        let mut message = [0; WORDS];
        stream.read_exact(message.as_mut_bytes())?;
        each(&message);
        Ok(())
    }
}
