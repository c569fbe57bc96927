//! iceoryx2: loaned samples, a deep buffer, no overflow, and a spinning reader.

use std::{hint::spin_loop, os::unix::ffi::OsStrExt, path::Path};

use iceoryx2::{
    port::{client::Client, publisher::Publisher, server::Server, subscriber::Subscriber},
    prelude::{
        Alignment, BackpressureStrategy, Config, FileName, LogLevel, NodeBuilder, SemanticString,
        SignalHandlingMode, ipc, set_log_level,
    },
    service::{
        builder::Builder,
        port_factory::{publish_subscribe, request_response},
    },
};

use super::{Service, Transport, broadcast_buffer, fill, read_by_all};
use crate::Result;

/// Publish-subscribe of samples of `LEN` words, of which a workload may touch only the first.
pub struct Iceoryx<const READERS: usize, const LEN: usize>;
/// Request-response.
pub struct IceoryxCalls;

fn service_builder(path: &Path) -> Result<Builder<ipc::Service>> {
    set_log_level(LogLevel::Error);
    let folder = path.parent().ok_or("no folder")?;
    let mut config = Config::default();
    config.global.set_root_path(&iceoryx2::prelude::Path::new(folder.as_os_str().as_bytes())?);
    config.global.prefix = FileName::new(folder.file_name().ok_or("no folder")?.as_bytes())?;
    let node =
        NodeBuilder::new().config(&config).signal_handling_mode(SignalHandlingMode::Disabled);
    let name = path.to_str().ok_or("not UTF-8")?.try_into()?;
    Ok(node.create::<ipc::Service>()?.service_builder(&name))
}

fn cache_line() -> Result<Alignment> {
    Ok(Alignment::new(64).ok_or("no such alignment")?)
}

impl<const READERS: usize, const LEN: usize> Iceoryx<READERS, LEN> {
    fn service(
        path: &Path,
    ) -> Result<publish_subscribe::PortFactory<ipc::Service, [u64; LEN], ()>> {
        let service = service_builder(path)?
            .publish_subscribe::<[u64; LEN]>()
            .payload_alignment(cache_line()?)
            .max_publishers(1)
            .max_subscribers(READERS)
            .history_size(0)
            .enable_safe_overflow(false)
            .subscriber_max_buffer_size(broadcast_buffer(LEN) / (8 * LEN).max(64))
            .open_or_create()?;
        Ok(service)
    }
}

impl<const READERS: usize, const LEN: usize, const WORDS: usize> Transport<WORDS>
    for Iceoryx<READERS, LEN>
{
    type Writer = Publisher<ipc::Service, [u64; LEN], ()>;
    type Reader = Vec<Subscriber<ipc::Service, [u64; LEN], ()>>;

    fn create(path: &Path) -> Result<Self::Writer> {
        let strategy = BackpressureStrategy::RetryUntilDelivered;
        Ok(Self::service(path)?.publisher_builder().backpressure_strategy(strategy).create()?)
    }

    fn open(path: &Path) -> Result<Self::Reader> {
        let service = Self::service(path)?;
        (0..READERS).map(|_| Ok(service.subscriber_builder().create()?)).collect()
    }

    #[inline(always)]
    fn write(publisher: &mut Self::Writer, first: u64, count: usize) -> Result {
        for number in first..first + count as u64 {
            let mut sample = publisher.loan_uninit()?;
            // SAFETY: the sample's old contents, which are words of a file, are valid words.
            let words = unsafe { sample.payload_mut().assume_init_mut() };
            fill::<WORDS>(words.first_chunk_mut().ok_or("too short")?, number);
            // SAFETY: as above.
            unsafe { sample.assume_init() }.send()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn read(subscribers: &mut Self::Reader, each: impl FnMut(&[u64; WORDS])) -> Result {
        read_by_all(subscribers, each, |subscriber, mut visit| {
            loop {
                if let Some(sample) = subscriber.receive()? {
                    visit.read(sample.first_chunk().ok_or("too short")?);
                    return Ok(());
                }
                spin_loop();
            }
        })
    }
}

type CallFactory<T> = request_response::PortFactory<ipc::Service, T, (), T, ()>;

impl IceoryxCalls {
    fn service<const WORDS: usize>(path: &Path) -> Result<CallFactory<[u64; WORDS]>> {
        let service = service_builder(path)?
            .request_response::<[u64; WORDS], [u64; WORDS]>()
            .request_payload_alignment(cache_line()?)
            .response_payload_alignment(cache_line()?)
            .max_clients(1)
            .max_servers(1)
            .open_or_create()?;
        Ok(service)
    }
}

impl<const WORDS: usize> Service<WORDS> for IceoryxCalls {
    type Client = Client<ipc::Service, [u64; WORDS], (), [u64; WORDS], ()>;
    type Server = Server<ipc::Service, [u64; WORDS], (), [u64; WORDS], ()>;

    fn client(path: &Path) -> Result<Self::Client> {
        Ok(Self::service::<WORDS>(path)?.client_builder().create()?)
    }

    fn server(path: &Path) -> Result<Self::Server> {
        Ok(Self::service::<WORDS>(path)?.server_builder().create()?)
    }

    #[inline(always)]
    fn call(client: &mut Self::Client, request: &[u64; WORDS]) -> Result<[u64; WORDS]> {
        let pending = client.send_copy(*request)?;
        loop {
            if let Some(response) = pending.receive()? {
                return Ok(*response);
            }
            spin_loop();
        }
    }

    #[inline(always)]
    fn echo(server: &mut Self::Server) -> Result {
        loop {
            if let Some(request) = server.receive()? {
                return Ok(request.send_copy(*request.payload())?);
            }
            spin_loop();
        }
    }
}
