//! Our channels, with their default settings but for what a type says.

use std::path::Path;

use eyewall_shm::{Builder, Receiver, Sender, Wait, service};
use zerocopy::FromBytes;

use super::{Service, Transport, broadcast_buffer, fill, read_by_all};
use crate::Result;

/// Byte messages.
pub struct Bytes<const BUFFER: usize = { super::BUFFER }, const SPIN: bool = false>;
/// Byte messages, with ends that never sleep.
pub type Spinning = Bytes<{ super::BUFFER }, true>;
/// Typed messages.
pub struct Typed;
/// A broadcast of byte messages of `LEN` words, of which a workload may touch only the first.
pub struct Broadcast<const READERS: usize, const LEN: usize>;
/// Request and reply, with ends that never sleep.
pub struct Calls;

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

impl<const READERS: usize, const LEN: usize> Broadcast<READERS, LEN> {
    fn channel(path: &Path) -> Result<eyewall_shm::Channel> {
        Ok(Builder::one_to_many(READERS).capacity(broadcast_buffer(LEN)).open_path(path)?)
    }
}

impl<const READERS: usize, const LEN: usize, const WORDS: usize> Transport<WORDS>
    for Broadcast<READERS, LEN>
{
    type Writer = Sender;
    type Reader = Vec<Receiver>;

    fn create(path: &Path) -> Result<Sender> {
        Ok(Self::channel(path)?.sender()?)
    }

    fn open(path: &Path) -> Result<Self::Reader> {
        let channel = Self::channel(path)?;
        (0..READERS).map(|_| Ok(channel.receiver()?)).collect()
    }

    #[inline(always)]
    fn write(sender: &mut Sender, first: u64, count: usize) -> Result {
        for number in first..first + count as u64 {
            let mut slot = sender.reserve(8 * LEN)?;
            fill::<WORDS>(
                FromBytes::mut_from_prefix(&mut slot).map_err(|_| "misaligned")?.0,
                number,
            );
            slot.publish();
        }
        Ok(())
    }

    #[inline(always)]
    fn read(receivers: &mut Self::Reader, each: impl FnMut(&[u64; WORDS])) -> Result {
        read_by_all(receivers, each, |receiver, mut visit| {
            visit.read(FromBytes::ref_from_prefix(&receiver.recv()?).map_err(|_| "too short")?.0);
            Ok(())
        })
    }
}

impl Calls {
    fn service<const WORDS: usize>(
        path: &Path,
    ) -> Result<service::Service<[u64; WORDS], [u64; WORDS]>> {
        Ok(service::Builder::new(1).wait(Wait::Spin).open_path(path)?)
    }
}

impl<const WORDS: usize> Service<WORDS> for Calls {
    type Client = service::Client<[u64; WORDS], [u64; WORDS]>;
    type Server = service::Server<[u64; WORDS], [u64; WORDS]>;

    fn client(path: &Path) -> Result<Self::Client> {
        Ok(Self::service(path)?.client()?)
    }

    fn server(path: &Path) -> Result<Self::Server> {
        Ok(Self::service(path)?.server()?)
    }

    #[inline(always)]
    fn call(client: &mut Self::Client, request: &[u64; WORDS]) -> Result<[u64; WORDS]> {
        Ok(*client.call(request)?)
    }

    #[inline(always)]
    fn echo(server: &mut Self::Server) -> Result {
        let request = server.recv()?;
        let reply = *request;
        Ok(request.reply(&reply)?)
    }
}
