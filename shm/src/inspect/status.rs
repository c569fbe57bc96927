//! A snapshot of a named channel, taken from outside.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use super::backlog::{Backlog, Load, Survey};
use crate::{
    Error,
    channel::Shape,
    end::Role,
    error::During,
    protocol::{Gap, Owner, PartyId, SlotHistory},
    record::Format,
    segment::{HUB, Kind, Layout, NEWEST_VERSION, Schema, backing, named, party},
};

/// A snapshot of a channel or a service. Its parts are read one after another while the channel
/// runs, so they need not be of the same instant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChannelStatus {
    /// The channel's file.
    pub path: PathBuf,
    /// The size of that file.
    pub bytes: u64,
    /// The memory that is reserved for that file. A broadcast's may be far less than its size.
    pub reserved_bytes: u64,
    /// The version of its layout.
    pub layout_version: u32,
    /// How its ends are joined.
    pub shape: Shape,
    /// The type of its messages, or of a service's requests.
    pub message_type: MessageType,
    /// The type of a service's replies.
    pub reply_type: Option<MessageType>,
    /// Its [capacity](crate::Builder::capacity), in bytes.
    pub capacity: usize,
    /// What waits in it. In a broadcast that is the backlog of the slowest receiver that is not
    /// lossy.
    pub backlog: Backlog,
    /// Its living parties, including those that hold no end. An abandoned channel has none.
    pub parties: Vec<Party>,
    /// The ends that those parties hold. The single end comes first.
    pub ends: Vec<EndStatus>,
}

/// The type of a channel's messages.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MessageType {
    /// The [name](crate::Builder::type_name) by which parties recognise it.
    pub name: String,
    /// Its size, or `None` for byte messages of any length.
    pub size: Option<usize>,
    /// Its alignment.
    pub align: usize,
}

/// One opening of a channel by a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Party {
    /// Parties are numbered from 1, in the order in which they joined.
    pub id: u32,
    /// The process's id, as its own pid namespace knows it. This is `None` for a program that knows
    /// only layout 1, because such a program does not publish it.
    pub pid: Option<u32>,
}

/// One end of a channel or a service.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EndStatus {
    /// What it does.
    pub role: Role,
    /// Who holds it.
    pub party: Party,
    /// What its own `backlog` call would return. A receiver's is its lag. In a service it counts the
    /// requests that have not been answered.
    pub backlog: Backlog,
    /// How many messages a lossy receiver has missed since it was cut off. Otherwise zero.
    pub missed: u64,
    /// Whether this is a receiver that holds a sender back: it is not lossy, and it has no room for
    /// another message like the largest in its backlog.
    pub holds_back: bool,
}

/// Looks inside the channel or service called `name`. This only reads the channel's file: it does
/// not join the channel, and has no effect on its traffic.
///
/// ```
/// use eyewall_shm::{Builder, Role};
///
/// let name = format!("prices-{}", std::process::id());
/// let channel = Builder::one_to_many(4).open::<u64>(&name)?;
/// let (mut sender, _receiver) = (channel.sender()?, channel.receiver()?);
/// sender.send(&7)?;
///
/// let status = eyewall_shm::inspect(&name)?;
/// let receiver = &status.ends[1];
/// assert_eq!((receiver.role, receiver.backlog.messages), (Role::Receiver, 1));
/// assert_eq!(receiver.party.pid, Some(std::process::id()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// [`Error::InvalidName`], and those of [`inspect_path`].
pub fn inspect(name: &str) -> Result<ChannelStatus, Error> {
    inspect_path(named::path_of(name)?)
}

/// Like [`inspect`], for a file anywhere.
///
/// # Errors
///
/// [`Error::NotFound`] if there is no channel there, [`Error::Io`] if this user may not open it, and
/// an error that names the fault if the file is not a sound channel of a known layout.
pub fn inspect_path(path: impl AsRef<Path>) -> Result<ChannelStatus, Error> {
    let path = path.as_ref();
    let file = named::find(path, |_| Ok(()))?.filter(|file| !named::is_stub(file));
    let file = file.ok_or_else(|| Error::NotFound(path.into()))?;
    let layout = Layout::read(&file, NEWEST_VERSION)?;
    let shape = Shape::of(&layout, "a channel")?;
    let description = &layout.description;
    let survey = Survey { file: &file, layout: &layout, format: Format::of(&description.schema)? };

    let describe = |id: PartyId| Party { id: id.get(), pid: party::pid(&file, id) };
    let parties: Vec<_> = party::all_alive(&file)?.into_iter().map(describe).collect();
    let (ends, hub) = survey_ends(&survey, &parties)?;
    let is_service = layout.kind() == Kind::RequestReply;
    Ok(ChannelStatus {
        path: path.into(),
        bytes: file.metadata().during(format_args!("examine {path:?}"))?.len(),
        reserved_bytes: backing::reserved_bytes(&file),
        layout_version: description.version,
        shape,
        message_type: MessageType::of(&description.schema),
        reply_type: is_service.then(|| MessageType::of(&description.reply_schema)),
        capacity: layout.capacity(),
        backlog: hub.backlog,
        parties,
        ends,
    })
}

/// Returns the ends that living `parties` hold, and the load of the hub.
fn survey_ends(survey: &Survey<'_>, parties: &[Party]) -> Result<(Vec<EndStatus>, Load), Error> {
    let kind = survey.layout.kind();
    let describe = |slot: usize, owner: Owner, load: Load, missed: u64| {
        let holder = owner.holder()?.get();
        let party = *parties.iter().find(|party| party.id == holder)?;
        let role = role_of(kind, slot, owner);
        let holds_back = role == Role::Receiver && load.is_full;
        let missed = if role == Role::LossyReceiver { missed } else { 0 };
        Some(EndStatus { role, party, backlog: load.backlog, missed, holds_back })
    };
    let mut spokes = Vec::new();
    let mut loads = Vec::new();
    for slot in HUB + 1..=survey.layout.spokes() {
        let owner = survey.owner(slot)?;
        let load = survey.spoke(slot)?;
        let gap = Gap::from_word(survey.history_word(slot, SlotHistory::MISSED_OFFSET)?);
        let end = describe(slot, owner, load, gap.messages);
        // What waits for a broadcast's dead receiver will never be read.
        if survey.counts_for_hub(owner) && (end.is_some() || kind != Kind::OneToMany) {
            loads.push(load);
        }
        spokes.extend(end);
    }
    let load = survey.combine(loads);
    let hub = describe(HUB, survey.owner(HUB)?, load, 0);
    Ok((hub.into_iter().chain(spokes).collect(), load))
}

fn role_of(kind: Kind, slot: usize, owner: Owner) -> Role {
    match (kind, slot == HUB) {
        (Kind::RequestReply, true) => Role::Server,
        (Kind::RequestReply, false) => Role::Client,
        (Kind::OneToMany, false) if owner.is_lossy() => Role::LossyReceiver,
        (Kind::OneToMany, false) | (Kind::ManyToOne, true) => Role::Receiver,
        _ => Role::Sender,
    }
}

impl MessageType {
    pub(super) fn of(schema: &Schema) -> Self {
        let size = (schema.size != 0).then_some(schema.size as usize);
        Self { name: schema.name(), size, align: schema.align as usize }
    }
}

impl fmt::Display for MessageType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.size {
            None => write!(f, "{} (bytes of any length)", self.name),
            Some(size) => write!(f, "{} ({size} bytes, aligned to {})", self.name, self.align),
        }
    }
}
