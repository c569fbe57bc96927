//! The settings of a lane, from which its two ends are made.

use super::{
    CapacityError, Corrupt, DEFAULT_MAX_MESSAGE, Reader, Storage, Writer, settings::Settings,
};
use crate::{Doorbell, Wait};

/// Makes a lane.
///
/// ```
/// use eyewall_ring::{Wait, lane::{Builder, SendError}};
///
/// let (mut writer, _reader) = Builder::new(4096).wait(Wait::Sleep).max_message(10_000).build()?;
/// assert_eq!(writer.send(&[0; 10_001]), Err(SendError::TooLarge { len: 10_001, limit: 10_000 }));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Builder {
    pub(super) capacity: usize,
    max_message: usize,
    wait: Wait,
    keep_open: bool,
    writer_doorbell: Option<Doorbell>,
    reader_doorbell: Option<Doorbell>,
}

impl Builder {
    /// A lane of `capacity` bytes, a power of two from 64 B to 1 GiB.
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            max_message: DEFAULT_MAX_MESSAGE,
            wait: Wait::default(),
            keep_open: false,
            writer_doorbell: None,
            reader_doorbell: None,
        }
    }

    /// The longest message that may travel in fragments, in bytes. A message that fits in place is
    /// always allowed. The default is [`DEFAULT_MAX_MESSAGE`].
    #[must_use]
    pub fn max_message(self, bytes: usize) -> Self {
        Self { max_message: bytes, ..self }
    }

    /// How both ends wait.
    #[must_use]
    pub fn wait(self, wait: Wait) -> Self {
        Self { wait, ..self }
    }

    /// Whether dropping an end leaves the lane open for a successor, such as the next process of
    /// the same name in `eyewall-net`. The other end then carries on and is told nothing. A lane from
    /// [`build`](Self::build) can have no successor, so its other end would wait forever.
    #[must_use]
    pub fn keep_open(self, keep_open: bool) -> Self {
        Self { keep_open, ..self }
    }

    /// The doorbell that the writer sleeps on, if it is to serve other lanes too.
    #[must_use]
    pub fn writer_doorbell(self, doorbell: Doorbell) -> Self {
        Self { writer_doorbell: Some(doorbell), ..self }
    }

    /// The doorbell that the reader sleeps on, if it is to serve other lanes too.
    #[must_use]
    pub fn reader_doorbell(self, doorbell: Doorbell) -> Self {
        Self { reader_doorbell: Some(doorbell), ..self }
    }

    /// Makes the lane in this process's memory.
    ///
    /// # Errors
    ///
    /// [`CapacityError`] if the capacity is not allowed, or cannot be allocated.
    pub fn build(mut self) -> Result<(Writer, Reader), CapacityError> {
        let storage = Storage::new(self.capacity)?;
        self.writer_doorbell.get_or_insert_default();
        self.reader_doorbell.get_or_insert_default();
        let writer = Writer::new(storage.clone(), self.writer_settings(), 0);
        Ok((writer, Reader::new(storage, self.reader_settings(), 0)))
    }

    /// Opens the writing end of `storage`, after the last message that was committed to it. The
    /// capacity is the storage's. Set both doorbells to the ones that the reader was given, or the
    /// ends will not wake each other. [`Storage`] has an example.
    ///
    /// # Errors
    ///
    /// [`Corrupt`] if that position is impossible.
    ///
    /// # Safety
    ///
    /// No other writer of this storage may be alive, in any process, nor may one be attached while
    /// this one lives.
    pub unsafe fn attach_writer(&self, storage: Storage) -> Result<Writer, Corrupt> {
        let position = storage.control().writer.resume()?;
        Ok(Writer::new(storage, self.writer_settings(), position))
    }

    /// Opens the reading end of `storage`, after the last message that was consumed from it. The
    /// capacity is the storage's. Set both doorbells to the ones that the writer was given, or the
    /// ends will not wake each other.
    ///
    /// Fragments are consumed as they come, so a message in fragments is lost if its reader is
    /// replaced before it has dropped the [`Message`](super::Message).
    ///
    /// # Errors
    ///
    /// [`Corrupt`] if that position is impossible.
    ///
    /// # Safety
    ///
    /// No other reader of this storage may be alive, in any process, nor may one be attached while
    /// this one lives.
    pub unsafe fn attach_reader(&self, storage: Storage) -> Result<Reader, Corrupt> {
        let position = storage.control().reader.resume()?;
        Ok(Reader::new(storage, self.reader_settings(), position))
    }

    fn writer_settings(&self) -> Settings {
        self.settings(&self.writer_doorbell, &self.reader_doorbell)
    }

    fn reader_settings(&self) -> Settings {
        self.settings(&self.reader_doorbell, &self.writer_doorbell)
    }

    fn settings(&self, own: &Option<Doorbell>, other: &Option<Doorbell>) -> Settings {
        Settings {
            own: own.clone().unwrap_or_default(),
            other: other.clone().unwrap_or_default(),
            wait: self.wait,
            max_message: self.max_message,
            keep_open: self.keep_open,
        }
    }
}
