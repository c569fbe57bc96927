//! Places for channels, messages that prove themselves whole, and copies of segments.

use std::{
    fs::{self, File},
    io::Write,
    os::{
        fd::OwnedFd,
        unix::fs::{FileExt, MetadataExt},
    },
    path::PathBuf,
};

use eyewall_shm::{Channel, Gone, Payload, Receiver, RecvError, SenderId, service::CallError};
use nix::{
    fcntl::{FcntlArg, SealFlag, fcntl},
    sys::memfd::{MFdFlags, memfd_create},
};
use tempfile::TempDir;

use crate::child::PATIENCE;

/// A path for a channel, in a folder of its own.
pub struct Place {
    pub folder: TempDir,
    pub path: PathBuf,
}

impl Place {
    pub fn new() -> Self {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        Self { path: folder.path().join("channel"), folder }
    }

    pub fn is_empty(&self) -> bool {
        fs::read_dir(&self.folder).unwrap().next().is_none()
    }
}

/// The byte message that has this sequence number: up to 99 bytes, unlike its neighbours.
pub fn message(sequence: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(sequence);
    (0..random.usize(..100)).map(|_| random.u8(..)).collect()
}

/// A message of `len` bytes that repeats `number` from its start to its end.
pub fn frame(number: u64, len: usize) -> Vec<u8> {
    let mut bytes = number.to_le_bytes().repeat(len.div_ceil(8));
    bytes.truncate(len);
    bytes
}

/// Receives a [`message`], checks that it is whole, and gives its sender and sequence number.
pub fn next(receiver: &mut Receiver) -> Result<(SenderId, u64), RecvError> {
    let received = receiver.recv_timeout(PATIENCE)?;
    assert_eq!(*received, message(received.sequence()));
    Ok((received.sender(), received.sequence()))
}

#[track_caller]
pub fn why_gone<T: std::fmt::Debug>(result: Result<T, RecvError>) -> Gone {
    match result {
        Err(RecvError::Gone { why, .. }) => why,
        other => panic!("expected a sender to have left, not {other:?}"),
    }
}

/// Returns how a server left, and whether the request had been sent to it.
#[track_caller]
pub fn how_gone(error: CallError) -> (Gone, bool) {
    match error {
        CallError::Gone { why, was_sent, .. } => (why, was_sent),
        other => panic!("expected the server to have left, not {other:?}"),
    }
}

/// The bytes of an anonymous channel's segment.
pub fn image<T: Payload + ?Sized>(channel: &Channel<T>) -> Vec<u8> {
    contents(&File::from(channel.descriptor().unwrap()))
}

pub fn segment_size<T: Payload + ?Sized>(channel: &Channel<T>) -> u64 {
    File::from(channel.descriptor().unwrap()).metadata().unwrap().len()
}

/// The memory that the kernel has allocated for an anonymous channel.
pub fn segment_memory<T: Payload + ?Sized>(channel: &Channel<T>) -> u64 {
    File::from(channel.descriptor().unwrap()).metadata().unwrap().blocks() * 512
}

pub fn contents(file: &File) -> Vec<u8> {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    bytes
}

/// An anonymous segment with these bytes. Nobody holds its locks, so its parties are all dead.
pub fn segment(image: &[u8]) -> OwnedFd {
    let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
    let mut file = File::from(memfd_create("copy", flags).unwrap());
    file.write_all(image).unwrap();
    fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK)).unwrap();
    file.into()
}
