//! Our channels, with their default settings but for what a type says.

use std::path::Path;

use eyewall_shm::{Builder, Receiver, Sender, Wait};
use zerocopy::FromBytes;

use super::{Transport, fill};
use crate::Result;

/// Byte messages.
pub struct Bytes<const BUFFER: usize = { super::BUFFER }, const SPIN: bool = false>;
/// Byte messages, with ends that never sleep.
pub type Spinning = Bytes<{ super::BUFFER }, true>;
/// Typed messages.
pub struct Typed;

fn builder(spin: bool) -> Builder {
    Builder::one_to_one().wait(if spin { Wait::Spin } else { Wait::default() })
}

impl<const BUFFER: usize, const SPIN: bool, const WORDS: usize> Transport<WORDS>
    for Bytes<BUFFER, SPIN>
{
    type Writer = Sender;
    type Reader = Receiver;

    fn create(path: &Path) -> Result<Sender> {
        Ok(builder(SPIN).capacity(BUFFER).open_path(path)?.sender()?)
    }

    fn open(path: &Path) -> Result<Receiver> {
        Ok(builder(SPIN).capacity(BUFFER).open_path(path)?.receiver()?)
    }

    #[inline(always)]
    fn write(sender: &mut Sender, first: u64, count: usize) -> Result {
        for number in first..first + count as u64 {
            let mut slot = sender.reserve(8 * WORDS)?;
            fill::<WORDS>(FromBytes::mut_from_bytes(&mut slot).map_err(|_| "misaligned")?, number);
            slot.publish();
        }
        Ok(())
    }

    #[inline(always)]
    fn read(receiver: &mut Receiver, mut each: impl FnMut(&[u64; WORDS])) -> Result {
        each(FromBytes::ref_from_bytes(&receiver.recv()?).map_err(|_| "a wrong length")?);
        Ok(())
    }
}

impl<const WORDS: usize> Transport<WORDS> for Typed {
    type Writer = Sender<[u64; WORDS]>;
    type Reader = Receiver<[u64; WORDS]>;

    fn create(path: &Path) -> Result<Self::Writer> {
        Ok(builder(false).open_path(path)?.sender()?)
    }

    fn open(path: &Path) -> Result<Self::Reader> {
        Ok(builder(false).open_path(path)?.receiver()?)
    }

    #[inline(always)]
    fn write(sender: &mut Self::Writer, first: u64, count: usize) -> Result {
        let mut batch = sender.reserve(count)?;
        batch.iter_mut().zip(first..).for_each(|(message, number)| fill(message, number));
        batch.publish();
        Ok(())
    }

    #[inline(always)]
    fn read(receiver: &mut Self::Reader, each: impl FnMut(&[u64; WORDS])) -> Result {
        receiver.recv_batch()?.iter().for_each(each);
        Ok(())
    }
}
