//! The `channels` and `channel` commands, which look inside shared-memory channels.

use std::{
    fs,
    io::{self, Write},
    time::Duration,
};

use eyewall_runtime::Result;
use eyewall_shm::{
    Backlog, ChannelStatus, Entry, MessageType, Party, RecvError, Role, Shape, Tail,
};
use serde_json::{Value, json};

use crate::{
    table::{
        Column::{Left, Right},
        Table,
    },
    text,
};

/// How much of each message `--tail` prints.
const TAIL_BYTES: usize = 256;

/// Looks inside the channel with this name, or at this path if it has a slash.
pub fn inspect(name: &str) -> Result<ChannelStatus> {
    let is_path = name.contains('/');
    Ok(if is_path { eyewall_shm::inspect_path(name) } else { eyewall_shm::inspect(name) }?)
}

pub fn list(entries: &[Entry]) -> String {
    let mut table = Table::new([
        Left("NAME"),
        Left("SHAPE"),
        Left("TYPE"),
        Right("CAPACITY"),
        Right("PARTIES"),
        Right("BACKLOG"),
        Left("STATE"),
    ]);
    for entry in entries {
        let name = entry.name().unwrap_or_default();
        match entry.inspect() {
            Ok(status) => table.row([
                &name,
                &shape(status.shape).0,
                &status.message_type.name,
                &text::bytes(status.capacity as u64),
                &status.parties.len(),
                &status.backlog.messages,
                &state(&status),
            ]),
            Err(eyewall_shm::Error::NotFound(_)) => {}
            Err(error) => table.row([&name, &"-", &"-", &"-", &"-", &"-", &error]),
        }
    }
    table.to_string()
}

/// Returns the shape's name, and the most ends that it has besides its single one.
fn shape(shape: Shape) -> (&'static str, Option<usize>) {
    match shape {
        Shape::ManyToOne { senders: 1 } => ("one-to-one", Some(1)),
        Shape::ManyToOne { senders } => ("many-to-one", Some(senders)),
        Shape::OneToMany { receivers } => ("one-to-many", Some(receivers)),
        Shape::RequestReply { clients } => ("request-reply", Some(clients)),
        _ => ("unknown", None),
    }
}

fn state(status: &ChannelStatus) -> &'static str {
    if status.parties.is_empty() {
        "abandoned"
    } else if status.ends.iter().any(|end| end.holds_back) {
        "full"
    } else {
        "ok"
    }
}

/// What `/proc` says of a party's process.
#[derive(Default)]
struct Process {
    command: Option<String>,
    is_stopped: bool,
}

impl Process {
    fn of(party: &Party) -> Self {
        party.pid.and_then(Self::read).unwrap_or_default()
    }

    fn read(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The command is in brackets, and may itself contain any character.
        let (command, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        Some(Self { command: Some(command.into()), is_stopped: rest.starts_with(['T', 't']) })
    }
}

pub fn describe(status: &ChannelStatus) -> String {
    let mut lines = vec![
        format!("{}: {}", status.path.display(), status.shape),
        format!("type: {}", status.message_type),
    ];
    lines.extend(status.reply_type.as_ref().map(|reply| format!("reply type: {reply}")));
    lines.push(format!(
        "capacity: {}, in {} bytes of memory with layout {}",
        text::bytes(status.capacity as u64),
        status.reserved_bytes,
        status.layout_version
    ));
    lines.push(format!("backlog: {}", text::count(status.backlog.messages as usize, "message")));
    if status.parties.is_empty() {
        lines.push("abandoned: it has no living party, and the next open replaces it".into());
    }
    for end in status.ends.iter().filter(|end| end.holds_back) {
        let pid = text::or_dash(end.party.pid);
        let stopped = if Process::of(&end.party).is_stopped { ", which is stopped" } else { "" };
        lines.push(format!(
            "held up by: the receiver of party {}, pid {pid}{stopped}",
            end.party.id
        ));
    }
    let summary: String = lines.iter().map(|line| text::escape(line) + "\n").collect();
    match party_table(status).unless_empty() {
        Some(table) => format!("{summary}\n{table}"),
        None => summary,
    }
}

/// Has a row for each end, and one for each party that holds no end.
fn party_table(status: &ChannelStatus) -> Table<8> {
    let mut table = Table::new([
        Right("PARTY"),
        Right("PID"),
        Left("COMMAND"),
        Left("ROLE"),
        Right("BACKLOG"),
        Right("BYTES"),
        Right("MISSED"),
        Left("STATE"),
    ]);
    let holds_no_end = |party: &&Party| status.ends.iter().all(|end| end.party != **party);
    let idle = status.parties.iter().filter(holds_no_end).map(|party| (party, None));
    for (party, end) in status.ends.iter().map(|end| (&end.party, Some(end))).chain(idle) {
        let process = Process::of(party);
        let lossy_end = end.filter(|end| end.role == Role::LossyReceiver);
        table.row([
            &party.id,
            &text::or_dash(party.pid),
            &text::or_dash(process.command),
            &text::or_dash(end.map(|end| end.role)),
            &text::or_dash(end.map(|end| end.backlog.messages)),
            &text::or_dash(end.map(|end| end.backlog.bytes)),
            &text::or_dash(lossy_end.map(|end| end.missed)),
            &if process.is_stopped { "stopped" } else { "" },
        ]);
    }
    table
}

pub fn to_json(status: &ChannelStatus) -> Value {
    let message_type =
        |it: &MessageType| json!({"name": it.name, "size": it.size, "align": it.align});
    let backlog = |it: Backlog| json!({"messages": it.messages, "bytes": it.bytes});
    let parties = status.parties.iter().map(|party| {
        let Process { command, is_stopped } = Process::of(party);
        json!({"id": party.id, "pid": party.pid, "command": command, "is_stopped": is_stopped})
    });
    let ends = status.ends.iter().map(|end| {
        json!({
            "role": end.role.to_string().replace(' ', "-"),
            "party": end.party.id,
            "pid": end.party.pid,
            "backlog": backlog(end.backlog),
            "missed": end.missed,
            "holds_back": end.holds_back,
        })
    });
    let (shape, limit) = shape(status.shape);
    json!({
        "path": status.path.to_string_lossy(),
        "file_bytes": status.bytes,
        "reserved_bytes": status.reserved_bytes,
        "layout_version": status.layout_version,
        "shape": shape,
        "limit": limit,
        "type": message_type(&status.message_type),
        "reply_type": status.reply_type.as_ref().map(message_type),
        "capacity_bytes": status.capacity,
        "state": state(status),
        "backlog": backlog(status.backlog),
        "parties": Value::from_iter(parties),
        "ends": Value::from_iter(ends),
    })
}

/// Prints a broadcast's messages until the command is interrupted or its output is closed.
pub fn tail(status: &ChannelStatus, group: Option<&str>, as_json: bool) -> Result {
    let mut tail = Tail::open_path(&status.path, group)?;
    let is_typed = tail.message_type().size.is_some();
    loop {
        let line = match tail.recv_timeout(Duration::MAX) {
            Ok(message) => {
                let (sender, sequence, len) = (message.sender(), message.sequence(), message.len());
                if as_json {
                    let sender = sender.to_string();
                    json!({"sender": sender, "sequence": sequence, "hex": hex(&message)})
                        .to_string()
                } else {
                    format!("{sender} #{sequence} ({len} B): {}", preview(&message, is_typed))
                }
            }
            Err(RecvError::Lagged { missed }) if as_json => json!({"missed": missed}).to_string(),
            Err(RecvError::Gone { sender, why }) if as_json => {
                let why = format!("{why:?}").to_lowercase();
                json!({"sender": sender.to_string(), "gone": why}).to_string()
            }
            Err(event @ (RecvError::Lagged { .. } | RecvError::Gone { .. })) => {
                format!("-- {event}")
            }
            Err(error) => return Err(error.into()),
        };
        writeln!(io::stdout(), "{line}")?;
    }
}

/// Shows the start of a message: quoted if it is bytes of text, and otherwise in hexadecimal.
fn preview(message: &[u8], is_typed: bool) -> String {
    let more = if message.len() > TAIL_BYTES { "..." } else { "" };
    match str::from_utf8(message) {
        Ok(words) if !is_typed && !words.contains('\0') => {
            format!("\"{}\"{more}", text::escape(&words[..words.floor_char_boundary(TAIL_BYTES)]))
        }
        _ => hex(&message[..message.len().min(TAIL_BYTES)]) + more,
    }
}

fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 0xf)]).collect()
}
