//! The coordinator's sessions with the other hosts, and the queue of its outputs.

use std::{collections::VecDeque, sync::Arc, time::Instant};

use super::machine::{Output, RequestId};
use crate::{
    plan::Settings,
    protocol::{
        HostCommand, Message, Packet, ReplicatedState, Response, ToWorker, Token, WorkerId,
    },
};

/// The index of the leading host.
pub(super) const LEADER: usize = 0;

/// Where the response to a request goes.
#[derive(Clone, Copy)]
pub(super) enum Requester {
    Local(RequestId),
    Remote { host: usize, token: Token, id: RequestId },
}

#[derive(Clone, Copy, Default)]
struct Peer {
    /// The process that has joined from this host.
    token: Option<Token>,
    disconnected_at: Option<Instant>,
}

pub(super) struct Cluster {
    settings: Arc<Settings>,
    token: Token,
    /// Indexed by host. The leader's own entry is unused.
    peers: Vec<Peer>,
    outputs: VecDeque<Output>,
}

impl Cluster {
    pub(super) fn new(settings: Arc<Settings>, token: Token) -> Self {
        let peers = vec![Peer::default(); settings.hosts.list.len()];
        let mut cluster = Self { settings, token, peers, outputs: VecDeque::new() };
        for host in 1..cluster.peers.len() {
            cluster.greet(host);
        }
        cluster
    }

    pub(super) fn has_followers(&self) -> bool {
        self.peers.len() > 1
    }

    pub(super) fn all_joined(&self) -> bool {
        self.peers[1..].iter().all(|peer| peer.token.is_some())
    }

    /// Returns whether a host has not joined, or its connection is down.
    pub(super) fn is_unreachable(&self, host: usize) -> bool {
        let peer = &self.peers[host];
        host != LEADER && (peer.token.is_none() || peer.disconnected_at.is_some())
    }

    pub(super) fn unreachable_hosts(&self) -> impl Iterator<Item = usize> {
        (0..self.peers.len()).filter(|&host| self.is_unreachable(host))
    }

    pub(super) fn disconnected_at(&self, host: usize) -> Option<Instant> {
        self.peers[host].disconnected_at
    }

    pub(super) fn set_connected(&mut self, host: usize, connected: bool, now: Instant) {
        let since = &mut self.peers[host].disconnected_at;
        *since = if connected { None } else { since.or(Some(now)) };
    }

    /// Answers a greeting, and returns any other message that belongs to a current session.
    pub(super) fn receive(&mut self, host: usize, packet: Packet) -> Option<Message> {
        match packet.message {
            Message::Hello => {
                self.greet(host);
                None
            }
            _ if packet.to != Some(self.token) => None,
            Message::Join(_) => {
                self.peers[host].token = Some(packet.from);
                Some(packet.message)
            }
            message => (self.peers[host].token == Some(packet.from)).then_some(message),
        }
    }

    /// Sends a command to the host of a worker.
    pub(super) fn command(&mut self, worker: WorkerId, command: HostCommand) {
        match self.settings.hosts.host_of(worker.number) {
            LEADER => self.push(Output::Command(worker, command)),
            host => self.send(host, Message::Command(worker, command)),
        }
    }

    pub(super) fn tell(&mut self, worker: WorkerId, message: ToWorker) {
        self.command(worker, HostCommand::Tell(message));
    }

    pub(super) fn reply(&mut self, requester: Requester, response: Response) {
        match requester {
            Requester::Local(id) => self.push(Output::Reply(id, response)),
            Requester::Remote { host, token, id } => {
                let message = Message::Response(id, response);
                let packet = Packet { from: self.token, to: Some(token), message };
                self.push(Output::Send { host, packet });
            }
        }
    }

    pub(super) fn broadcast(&mut self, message: &Message) {
        for host in 1..self.peers.len() {
            self.send(host, message.clone());
        }
    }

    /// Sends the state to all followers, ahead of the outputs that are queued. A follower then
    /// never carries out a command without knowing the state that led to it.
    pub(super) fn replicate(&mut self, state: ReplicatedState) {
        let later = std::mem::take(&mut self.outputs);
        self.broadcast(&Message::Replicate(Box::new(state)));
        self.outputs.extend(later);
    }

    pub(super) fn push(&mut self, output: Output) {
        self.outputs.push_back(output);
    }

    pub(super) fn pop(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    fn greet(&mut self, host: usize) {
        let packet = Packet { from: self.token, to: None, message: Message::Hello };
        self.push(Output::Send { host, packet });
    }

    /// Does nothing if the host has not joined.
    fn send(&mut self, host: usize, message: Message) {
        if let to @ Some(_) = self.peers[host].token {
            self.push(Output::Send { host, packet: Packet { from: self.token, to, message } });
        }
    }
}
