//! The hosts of a topology, and which of their slots each worker takes.

use std::{cmp::Reverse, path::PathBuf};

use super::{Config, ConfigError, Value, keys, typed::number};
use crate::limits;

const FIRST_SLOT: u16 = 6700;

#[derive(Clone, Debug)]
pub(crate) struct Hosts {
    /// Never empty. The first leads.
    pub(crate) list: Vec<Host>,
    /// The one that this process is on.
    pub(crate) own: usize,
    /// For each worker that there can be, its host and the index of its slot there.
    seats: Vec<(usize, usize)>,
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

impl Hosts {
    pub(crate) fn new(config: &Config, workers: usize) -> Result<Self, ConfigError> {
        let slots = config.read(keys::SLOTS, ports)?;
        let slots = slots.unwrap_or_else(|| (FIRST_SLOT..).take(4 * limits::WORKERS).collect());
        let (list, own, lister) = match config.read(keys::HOSTS, |value| hosts(value, &slots))? {
            None => {
                let only = Host { name: "localhost".into(), address: "127.0.0.1:0".into(), slots };
                (vec![only], 0, keys::SLOTS)
            }
            Some(list) => {
                let name: Option<String> = config.get(keys::HOST)?;
                let Some(own) = list.iter().position(|host| Some(&host.name) == name.as_ref())
                else {
                    let names: Vec<_> = list.iter().map(|host| host.name.as_str()).collect();
                    let requirement = format!("it must say which host this is: one of {names:?}");
                    return Err(config.refuse(keys::HOST, requirement));
                };
                (list, own, keys::HOSTS)
            }
        };

        // As Storm does: the hosts with the most slots first, and one slot of each in turn.
        let slots_of = |host: usize| (0..list[host].slots.len()).map(move |slot| (host, slot));
        let mut seats: Vec<_> = (0..list.len()).flat_map(slots_of).collect();
        seats
            .sort_by_key(|&(host, slot)| (slot, Reverse(list[host].slots.len()), &list[host].name));
        seats.truncate(limits::WORKERS);
        if workers > seats.len() {
            let listed = format!("{lister} has slots for only {}", seats.len());
            return Err(config.refuse(keys::WORKERS, listed));
        }
        let insecure = config.get(keys::INSECURE)?.unwrap_or(false);
        Ok(Self { list, own, seats, tls_dir: config.get(keys::TLS_DIR)?, insecure })
    }

    pub(crate) fn most_workers(&self) -> usize {
        self.seats.len()
    }

    pub(crate) fn host_of(&self, worker: usize) -> usize {
        self.seats[worker].0
    }

    /// The ports that a worker tries: its own slot's, and then its host's others.
    pub(crate) fn ports_of(&self, worker: usize) -> Vec<u16> {
        let (host, slot) = self.seats[worker];
        let mut ports = self.list[host].slots.clone();
        ports.rotate_left(slot);
        ports
    }
}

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
    let good = (1..=limits::WORKERS).contains(&hosts.len());
    if good { Ok(hosts) } else { Err(format!("it must list 1 to {} hosts", limits::WORKERS)) }
}

fn ports(value: &Value) -> Result<Vec<u16>, String> {
    let items = if let Value::List(items) = value { items } else { std::slice::from_ref(value) };
    let mut ports = Vec::new();
    for item in items {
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
