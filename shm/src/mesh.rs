//! Many lanes and doorbells in one anonymous segment.

use std::{
    fmt,
    fs::File,
    os::{fd::AsFd, unix::net::UnixStream},
    sync::{Arc, OnceLock},
};

use eyewall_ring::{Doorbell, lane};
use zerocopy::FromZeros;

use crate::{
    Error,
    segment::{
        Description, Kind, LaneSpec, Layout, OwnerGuard, Schema, Segment, SegmentFile, backing,
        socket,
    },
};

/// Meshes have needed nothing that a later layout added.
const LAYOUT_VERSION: u32 = 1;

/// Many plain [`lane`]s between processes, for a program that supervises those processes itself.
///
/// This is the seam on which to build a transport of your own: `eyewall-runtime` joins the workers
/// of a host with it. Its ends are ordinary [`lane::Writer`]s and [`lane::Reader`]s.
///
/// A mesh is one segment and one file descriptor, whatever the number of lanes. Its memory is
/// reserved when it is made, but a lane counts towards a process's resident set only once that
/// process uses it. Each `Mesh` value is a party of its own.
///
/// An end has one holder at a time. When the holder drops it, or the kernel confirms that the
/// holder's process has died, a successor can claim the end and continue from the same position. A
/// mesh starts no thread and reports no death, so the other end of the lane just keeps waiting.
/// Dropping an end closes its lane, unless it was made to [keep it open](lane::Builder::keep_open).
///
/// Threads sleep on a mesh, but futures spin. For async code, use a [`Channel`](crate::Channel).
///
/// ```
/// use std::os::unix::net::UnixStream;
///
/// use eyewall_ring::lane;
/// use eyewall_shm::{LaneSpec, Mesh};
///
/// let (here, there) = UnixStream::pair()?;
/// let mesh = Mesh::create(2, &[LaneSpec::new(4096, 0, 1)])?;
/// mesh.share_over(&here)?;
/// let settings = lane::Builder::new(4096);
/// mesh.writer(0, &settings)?.send(b"hello")?;
///
/// // In another process:
/// let mut reader = Mesh::adopt_from(&there)?.reader(0, &settings)?;
/// assert_eq!(&*reader.recv()?, b"hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Mesh {
    segment: Arc<Segment>,
    /// All of this party's lanes share one handle on each doorbell. Registered tasks belong to a
    /// handle, so separate handles would not wake them.
    doorbells: Box<[OnceLock<Doorbell>]>,
}

impl Mesh {
    /// Makes a mesh of up to 65,536 doorbells and 1,048,576 lanes.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfRange`] or [`Error::Capacity`] for what cannot be made, and [`Error::NoSpace`]
    /// if its memory cannot be reserved.
    pub fn create(doorbells: usize, lanes: &[LaneSpec]) -> Result<Self, Error> {
        let description = Description {
            version: LAYOUT_VERSION,
            kind: Kind::Mesh,
            schema: Schema::new_zeroed(),
            reply_schema: Schema::new_zeroed(),
            doorbells,
            arena: 0,
        };
        Self::join(backing::create_sealed(&Layout::plan(description, lanes)?)?)
    }

    /// Passes the mesh over `socket`, as one byte of the stream with a descriptor attached.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the socket fails.
    pub fn share_over(&self, socket: &UnixStream) -> Result<(), Error> {
        socket::send(socket, self.segment.file().as_fd())
    }

    /// Joins, as a new party, the mesh that comes with the next byte of `socket`.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the socket fails, ends or brings no descriptor, and an error that names the
    /// fault if the descriptor is not of a sound mesh.
    pub fn adopt_from(socket: &UnixStream) -> Result<Self, Error> {
        Self::join(backing::check_sealed(socket::receive(socket)?)?)
    }

    fn join(file: File) -> Result<Self, Error> {
        let layout = Layout::read(&file, LAYOUT_VERSION)?;
        if layout.kind() != Kind::Mesh {
            return Err(Error::WrongShape { found: "a channel".into(), expected: "a mesh".into() });
        }
        let segment = Segment::join(SegmentFile::anonymous(file), layout)?;
        Ok(Self {
            doorbells: vec![OnceLock::new(); segment.layout.doorbells.count].into(),
            segment,
        })
    }

    /// Returns one of the mesh's doorbells. Other parties can wake the threads that sleep on it,
    /// but not the tasks that are [registered](Doorbell::register) with it.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfRange`] if there is no such doorbell.
    pub fn doorbell(&self, index: usize) -> Result<Doorbell, Error> {
        Error::check_range("the doorbell's index", index, 0..self.doorbells.len())?;
        Ok(self.doorbells[index].get_or_init(|| self.segment.doorbell(index)).clone())
    }

    /// Claims the writing end of `lane`. Its capacity and doorbells are the mesh's, and its other
    /// settings are `builder`'s.
    ///
    /// # Errors
    ///
    /// [`Error::Taken`] while a living party holds that end, [`Error::OutOfRange`] if there is no
    /// such lane, and [`Error::Corrupt`] if it is damaged.
    pub fn writer(&self, lane: usize, builder: &lane::Builder) -> Result<lane::Writer, Error> {
        let (builder, _, reader_doorbell) = self.with_doorbells(lane, builder)?;
        let guard = self.claim(2 * lane, "writer")?;
        // SAFETY: that slot guards this end, and the guard is new.
        let writer = unsafe { guard.writer(lane, &builder) }?;
        wake_survivor(&guard, &reader_doorbell);
        Ok(writer)
    }

    /// Claims the reading end of `lane`, as [`writer`](Self::writer) does the other.
    ///
    /// # Errors
    ///
    /// The same as for [`writer`](Self::writer).
    pub fn reader(&self, lane: usize, builder: &lane::Builder) -> Result<lane::Reader, Error> {
        let (builder, writer_doorbell, _) = self.with_doorbells(lane, builder)?;
        let guard = self.claim(2 * lane + 1, "reader")?;
        // SAFETY: that slot guards this end, and the guard is new.
        let reader = unsafe { guard.reader(lane, &builder) }?;
        wake_survivor(&guard, &writer_doorbell);
        Ok(reader)
    }

    /// Returns `builder` with the lane's doorbells set, the writer's doorbell and the reader's.
    fn with_doorbells(
        &self,
        lane: usize,
        builder: &lane::Builder,
    ) -> Result<(lane::Builder, Doorbell, Doorbell), Error> {
        let (_, spec) = self.segment.layout.lane(lane)?;
        let writer = self.doorbell(spec.writer_doorbell)?;
        let reader = self.doorbell(spec.reader_doorbell)?;
        let builder = builder.clone().writer_doorbell(writer.clone());
        Ok((builder.reader_doorbell(reader.clone()), writer, reader))
    }

    fn claim(&self, slot: usize, end: &'static str) -> Result<Arc<OwnerGuard>, Error> {
        OwnerGuard::claim(&self.segment, slot, false).ok_or(Error::Taken { end, limit: 1 })
    }
}

/// Wakes the other end, because a predecessor may have died after it moved its position but before
/// it rang the doorbell.
fn wake_survivor(guard: &OwnerGuard, survivor: &Doorbell) {
    if guard.owner.generation() != 1 {
        survivor.ring_regardless();
    }
}

impl fmt::Debug for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mesh")
            .field("doorbells", &self.doorbells.len())
            .field("lanes", &self.segment.layout.lanes())
            .finish_non_exhaustive()
    }
}

/// Like [`Mesh::adopt_from`], but leaves the byte in `socket`, so that a failure can be tried again.
///
/// # Errors
///
/// Those of [`Mesh::adopt_from`].
pub fn peek_mesh(socket: &UnixStream) -> Result<Mesh, Error> {
    Mesh::join(backing::check_sealed(socket::peek(socket)?)?)
}
