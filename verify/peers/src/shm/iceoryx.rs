//! iceoryx2's publish-subscribe: loaned samples, a deep buffer, no overflow, and a spinning reader.

use std::{hint::spin_loop, os::unix::ffi::OsStrExt, path::Path};

use iceoryx2::{
    port::{publisher::Publisher, subscriber::Subscriber},
    prelude::{
        Alignment, BackpressureStrategy, Config, FileName, LogLevel, NodeBuilder, SemanticString,
        SignalHandlingMode, ipc, set_log_level,
    },
    service::port_factory::publish_subscribe::PortFactory,
};

use super::{BUFFER, Transport, fill};
use crate::Result;

pub struct Iceoryx;

fn service<const WORDS: usize>(path: &Path) -> Result<PortFactory<ipc::Service, [u64; WORDS], ()>> {
    set_log_level(LogLevel::Error);
    let folder = path.parent().ok_or("no folder")?;
    let mut config = Config::default();
    config.global.set_root_path(&iceoryx2::prelude::Path::new(folder.as_os_str().as_bytes())?);
    config.global.prefix = FileName::new(folder.file_name().ok_or("no folder")?.as_bytes())?;
    let node =
        NodeBuilder::new().config(&config).signal_handling_mode(SignalHandlingMode::Disabled);
    let service = (node.create::<ipc::Service>()?)
        .service_builder(&path.to_str().ok_or("not UTF-8")?.try_into()?)
        .publish_subscribe::<[u64; WORDS]>()
        .payload_alignment(Alignment::new(64).ok_or("no such alignment")?)
        .max_publishers(1)
        .max_subscribers(1)
        .history_size(0)
        .enable_safe_overflow(false)
        .subscriber_max_buffer_size(BUFFER / (8 * WORDS).max(64))
        .open_or_create()?;
    Ok(service)
}

impl<const WORDS: usize> Transport<WORDS> for Iceoryx {
    type Writer = Publisher<ipc::Service, [u64; WORDS], ()>;
    type Reader = Subscriber<ipc::Service, [u64; WORDS], ()>;

    fn create(path: &Path) -> Result<Self::Writer> {
        let strategy = BackpressureStrategy::RetryUntilDelivered;
        Ok(service(path)?.publisher_builder().backpressure_strategy(strategy).create()?)
    }

    fn open(path: &Path) -> Result<Self::Reader> {
        Ok(service(path)?.subscriber_builder().create()?)
    }

    #[inline(always)]
    fn write(publisher: &mut Self::Writer, first: u64, count: usize) -> Result {
        for number in first..first + count as u64 {
            let mut sample = publisher.loan_uninit()?;
            // SAFETY: the sample's old contents, which are words of a file, are valid words.
            fill(unsafe { sample.payload_mut().assume_init_mut() }, number);
            // SAFETY: it has just been filled.
            unsafe { sample.assume_init() }.send()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn read(subscriber: &mut Self::Reader, mut each: impl FnMut(&[u64; WORDS])) -> Result {
        loop {
            if let Some(sample) = subscriber.receive()? {
                each(&sample);
                return Ok(());
            }
            spin_loop();
        }
    }
}
