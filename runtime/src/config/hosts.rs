//! The hosts of a topology, and which of their slots each worker takes.

use std::{cmp::Reverse, path::PathBuf};

use super::{Config, ConfigError, Value, keys, typed::number};
use crate::limits;

const FIRST_SLOT: u16 = 6700;

#[derive(Clone, Debug)]
pub(crate) struct Hosts {
    /// Never empty. The first host is the leader.
    pub(crate) list: Vec<Host>,
    /// The index in `list` of the host that this process is on.
    pub(crate) own: usize,
    /// The slot of each worker that there can be, by the worker's number.
    slots: Vec<Slot>,
    pub(crate) tls_dir: Option<PathBuf>,
    pub(crate) insecure: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub(crate) name: String,
    /// Where its supervisor listens, as `host:port`. Its workers listen on the same address.
    pub(crate) address: String,
    slots: Vec<u16>,
}

/// A place for one worker.
#[derive(Clone, Copy, Debug)]
struct Slot {
    /// An index into `Hosts::list`.
    host: usize,
    /// An index into that host's `slots`.
    index: usize,
}

impl Hosts {
    pub(crate) fn new(config: &Config, workers: usize) -> Result<Self, ConfigError> {
        let default_ports = match config.read(keys::SLOTS, ports)? {
            Some(ports) => ports,
            None => (FIRST_SLOT..).take(4 * limits::WORKERS).collect(),
        };
        let listed = config.read(keys::HOSTS, |value| hosts(value, &default_ports))?;
        let (own, slots_key) = match &listed {
            Some(list) => (own_index(config, list)?, keys::HOSTS),
            None => (0, keys::SLOTS),
        };
        let list = listed.unwrap_or_else(|| {
            vec![Host {
                name: "localhost".into(),
                address: "127.0.0.1:0".into(),
                slots: default_ports,
            }]
        });

        let slots = interleave_slots(&list);
        if workers > slots.len() {
            let requirement = format!("{slots_key} has slots for only {}", slots.len());
            return Err(config.refuse(keys::WORKERS, requirement));
        }
        Ok(Self {
            list,
            own,
            slots,
            tls_dir: config.get(keys::TLS_DIR)?,
            insecure: config.get(keys::INSECURE)?.unwrap_or(false),
        })
    }

    pub(crate) fn most_workers(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn host_of(&self, worker: usize) -> usize {
        self.slots[worker].host
    }

    /// Returns the ports that a worker tries: its own slot's, and then its host's others.
    pub(crate) fn ports_of(&self, worker: usize) -> Vec<u16> {
        let slot = self.slots[worker];
        let mut ports = self.list[slot.host].slots.clone();
        ports.rotate_left(slot.index);
        ports
    }
}

/// Finds the host that the configuration names as this one.
fn own_index(config: &Config, list: &[Host]) -> Result<usize, ConfigError> {
    let name: Option<String> = config.get(keys::HOST)?;
    list.iter().position(|host| Some(&host.name) == name.as_ref()).ok_or_else(|| {
        let names: Vec<_> = list.iter().map(|host| host.name.as_str()).collect();
        config.refuse(keys::HOST, format!("it must say which host this is: one of {names:?}"))
    })
}

/// Orders the slots as Storm does: one slot of each host in turn, the hosts with the most slots first.
fn interleave_slots(list: &[Host]) -> Vec<Slot> {
    let slots_of = |host: usize| (0..list[host].slots.len()).map(move |index| Slot { host, index });
    let mut slots: Vec<_> = (0..list.len()).flat_map(slots_of).collect();
    slots.sort_by_key(|slot| {
        let host = &list[slot.host];
        (slot.index, Reverse(host.slots.len()), &host.name)
    });
    slots.truncate(limits::WORKERS);
    slots
}

/// Reads the value of `topology.hosts`.
fn hosts(value: &Value, default_slots: &[u16]) -> Result<Vec<Host>, String> {
    const FORM: &str =
        "it must be a list such as [{name: a, address: 'a.example:6699', slots: [6700]}]";
    let Value::List(items) = value else { return Err(FORM.into()) };
    let mut hosts = Vec::<Host>::new();
    for item in items.iter().take(limits::WORKERS + 1) {
        let Value::Map(fields) = item else { return Err(FORM.into()) };
        let mut host =
            Host { name: String::new(), address: String::new(), slots: default_slots.into() };
        for (field, value) in fields {
            match field.as_str() {
                "name" => host.name = value.parse()?,
                "address" => host.address = value.parse()?,
                "slots" => host.slots = ports(value).map_err(|why| format!("for `slots` {why}"))?,
                _ => {
                    return Err(format!("a host has `name`, `address` and `slots`, not {field:?}"));
                }
            }
        }
        let name = &host.name;
        let port = host.address.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
        if !limits::is_name(name) {
            return Err(format!("each host needs a name of up to {} bytes", limits::NAME_BYTES));
        } else if port.is_none_or(|port| port == 0) {
            return Err(format!("{name:?} needs an address with its supervisor's port"));
        } else if hosts.iter().any(|other| other.name == *name || other.address == host.address) {
            return Err(format!("{name:?} must not have the name or the address of another host"));
        }
        hosts.push(host);
    }
    if !(1..=limits::WORKERS).contains(&hosts.len()) {
        return Err(format!("it must list 1 to {} hosts", limits::WORKERS));
    }
    Ok(hosts)
}

fn ports(value: &Value) -> Result<Vec<u16>, String> {
    let mut ports = Vec::new();
    for item in value.items() {
        let bad = |_| "it must be a list of ports, such as [6700, 6701]".to_owned();
        let port = number(item, &(0..=u16::MAX.into())).map_err(bad)? as u16;
        // Port 0 is whichever is free, so it may repeat.
        if port != 0 && ports.contains(&port) {
            return Err(format!("it must not list {port} twice"));
        }
        ports.push(port);
    }
    if ports.is_empty() { Err("it must list a port".into()) } else { Ok(ports) }
}
