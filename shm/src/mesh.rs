//! Many lanes and doorbells in one anonymous segment.

use std::{
    fmt,
    os::{fd::AsFd, unix::net::UnixStream},
    sync::{Arc, OnceLock},
};

use eyewall_ring::{Doorbell, lane};
use zerocopy::FromZeros;

use crate::{
    Error, LaneSpec,
    segment::{
        Kind, Layout, OwnerGuard, Plan, Schema, Segment,
        backing::{self, Backing},
        socket,
    },
};

/// Many plain [`lane`]s between processes, for a program that supervises those processes itself.
///
/// A mesh is one segment and one file descriptor, whatever the number of lanes. Its memory is
/// reserved when it is made, but a lane counts towards a process's resident set only once that
/// process uses it. Each `Mesh` value is a party of its own.
///
/// An end has one holder. When that drops it, or the kernel confirms that its process died, a
/// successor can claim it and goes on where the other stopped. A mesh tells nobody of a death: the
/// survivor's end just carries on. An end that is dropped closes its lane, unless it was made to
/// [keep it open](lane::Builder::keep_open).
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
#[doc(hidden)]
pub struct Mesh {
    segment: Arc<Segment>,
    /// One handle on each, so that this party's lanes wake the tasks that it registers.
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
        let plan = Plan::new(Kind::Mesh, Schema::new_zeroed(), doorbells, lanes)?;
        Self::join(backing::create_sealed(&plan)?)
    }

    /// Passes the mesh over `socket`, as one byte of the stream with a descriptor attached.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the socket fails.
    pub fn share_over(&self, socket: &UnixStream) -> Result<(), Error> {
        socket::send(socket, self.segment.as_fd())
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

    fn join(file: Backing) -> Result<Self, Error> {
        let layout = Layout::read(&file)?;
        if layout.kind != Kind::Mesh {
            return Err(Error::WrongShape { found: "a channel".into(), expected: "a mesh".into() });
        }
        let segment = Segment::join(file, layout)?;
        Ok(Self { doorbells: vec![OnceLock::new(); segment.doorbells()].into(), segment })
    }

    /// One of the mesh's doorbells. Other parties can wake the threads that sleep on it, but not
    /// the tasks that are [registered](Doorbell::register) with it.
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
        let (builder, _, reader_doorbell) = self.wire(lane, builder)?;
        let tenure = self.claim(2 * lane, "writer")?;
        // SAFETY: that seat guards this end, and the tenure is new.
        let writer = unsafe { tenure.writer(lane, &builder) }?;
        wake_survivor(&tenure, &reader_doorbell);
        Ok(writer)
    }

    /// Claims the reading end of `lane`, as [`writer`](Self::writer) does the other.
    ///
    /// # Errors
    ///
    /// The same as for [`writer`](Self::writer).
    pub fn reader(&self, lane: usize, builder: &lane::Builder) -> Result<lane::Reader, Error> {
        let (builder, writer_doorbell, _) = self.wire(lane, builder)?;
        let tenure = self.claim(2 * lane + 1, "reader")?;
        // SAFETY: that seat guards this end, and the tenure is new.
        let reader = unsafe { tenure.reader(lane, &builder) }?;
        wake_survivor(&tenure, &writer_doorbell);
        Ok(reader)
    }

    /// Gives `builder` with the lane's doorbells, then the writer's and the reader's.
    fn wire(
        &self,
        lane: usize,
        builder: &lane::Builder,
    ) -> Result<(lane::Builder, Doorbell, Doorbell), Error> {
        let spec = self.segment.lane(lane)?;
        let writer = self.doorbell(spec.writer_doorbell)?;
        let reader = self.doorbell(spec.reader_doorbell)?;
        let builder = builder.clone().writer_doorbell(writer.clone());
        Ok((builder.reader_doorbell(reader.clone()), writer, reader))
    }

    fn claim(&self, seat: usize, end: &'static str) -> Result<Arc<OwnerGuard>, Error> {
        OwnerGuard::claim(&self.segment, seat, false).ok_or(Error::Taken { end, limit: 1 })
    }
}

/// A predecessor may have died between its last step and the wake-up that it owed for it.
fn wake_survivor(tenure: &OwnerGuard, survivor: &Doorbell) {
    if tenure.occupancy.generation() != 1 {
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
