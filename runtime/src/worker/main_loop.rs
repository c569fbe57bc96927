//! A worker's main thread. It carries out the supervisor's messages, and reports back.

use std::{
    io::{self, Read},
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{
        Arc,
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    thread,
    time::{Duration, Instant},
};

use eyewall_shm::{__private::peek_mesh, Mesh};

use super::{
    event::{Event, ReceivedMesh},
    executors::Executors,
    peers::Peers,
    wiring::Opener,
};
use crate::{
    RunError, Topology,
    executor::{CurrentOrders, WorkerCheckpoints, WorkerContext},
    plan::{Plan, Settings, plan_threads},
    protocol::{self, Exit, Hello, Report, Reporter, Setup, Stats, ToWorker, Wiring},
    retry::{retry_shortage, spawn_thread},
    scheduler::TimerThread,
    sync::Lock,
};

/// How long an aborted executor has to come out of its call before it is left behind.
const ABORT_GRACE: Duration = Duration::from_secs(1);

struct Worker {
    topology: Topology,
    settings: Arc<Settings>,
    number: usize,
    /// How many cores the workers of this host may use in all.
    cores: usize,
    reporter: Reporter,
    timer: Arc<TimerThread>,
    peers: Option<Peers>,
    executors: Executors,
    /// To be started once the executors that run now have ended.
    next_wiring: Option<(Box<Wiring>, ReceivedMesh)>,
    /// The peers that must be connected before this worker is ready. `None` once it has said so.
    awaited: Option<Vec<usize>>,
    /// True if the run may go on with another process in this one's place. A goodbye to its peers
    /// would then end lanes that its successor needs.
    replaced: bool,
    leaving: bool,
    /// When to exit without the executors that are still in a call, after an abort.
    abandon_at: Option<Instant>,
}

/// Serves the supervisor at the other end of `socket`, until it says to exit or hangs up. In that
/// case `on_hangup` runs before anything is cleaned up.
pub(crate) fn serve(topology: &Topology, socket: UnixStream, on_hangup: fn()) -> io::Result<()> {
    let ToWorker::Setup(setup) = protocol::receive(&socket)? else {
        return Err(io::Error::other("the supervisor did not begin with the set-up"));
    };
    if let Err(error) = set_up_and_run(topology, &setup, &socket, on_hangup) {
        protocol::send(&socket, &Report::Failed(error))?;
    }
    socket.shutdown(Shutdown::Both)
}

fn set_up_and_run(
    topology: &Topology,
    setup: &Setup,
    socket: &UnixStream,
    on_hangup: fn(),
) -> Result<(), RunError> {
    let duplicate =
        || retry_shortage("duplicate a worker's socket", &mut || false, || socket.try_clone());
    let reporter = Reporter::new(duplicate()?);
    let reading = duplicate()?;
    let (events, inbox) = sync_channel(64);
    let worker = Worker::new(topology, setup, reporter, events.clone())?;
    let builder = || thread::Builder::new().name("eyewall-orders".into());
    spawn_thread(builder, move || read_orders(&reading, &events))?;
    worker.run(&inbox, on_hangup);
    Ok(())
}

fn read_orders(socket: &UnixStream, events: &SyncSender<Event>) {
    while let Ok(message) = protocol::receive(socket) {
        let has_mesh = matches!(&message, ToWorker::Wire(wiring) if wiring.has_mesh);
        if events.send(Event::Message(message, has_mesh.then(|| receive_mesh(socket)))).is_err() {
            return;
        }
    }
    let _ = events.send(Event::Hangup);
}

/// Joins the mesh that comes with the next byte of `socket`. The byte is read only afterwards, so
/// that the mesh's descriptor is still there for another attempt.
fn receive_mesh(mut socket: &UnixStream) -> Result<Mesh, RunError> {
    let mesh = retry_shortage("map shared memory", &mut || false, || peek_mesh(socket));
    let read = socket.read_exact(&mut [0]).map_err(RunError::while_trying_to("map shared memory"));
    mesh.and_then(|mesh| read.map(|()| mesh))
}

impl Worker {
    fn new(
        topology: &Topology,
        setup: &Setup,
        reporter: Reporter,
        events: SyncSender<Event>,
    ) -> Result<Self, RunError> {
        let settings = Arc::new(Settings::new(&topology.graph, &setup.config)?);
        let identity = topology.graph.identity();
        let bind = || Peers::bind(&identity, &settings, setup, reporter.clone(), events.clone());
        let peers = settings.uses_tcp().then(bind).transpose()?;
        let timer = retry_shortage("start a thread", &mut || false, TimerThread::start)?;
        let address = peers.as_ref().map(Peers::address);
        reporter.send(&Report::Hello(Hello { identity, pid: std::process::id(), address }));
        // If the main thread has stopped listening, the process is about to exit.
        let on_exit = move |id, parked| drop(events.send(Event::ExecutorExited(id, parked)));
        Ok(Self {
            topology: topology.clone(),
            settings,
            number: setup.worker,
            cores: setup.cores,
            reporter,
            timer: Arc::new(timer),
            peers,
            executors: Executors::new(topology.code.clone(), Arc::new(on_exit)),
            next_wiring: None,
            awaited: None,
            replaced: false,
            leaving: false,
            abandon_at: None,
        })
    }

    fn run(mut self, inbox: &Receiver<Event>, on_hangup: fn()) {
        while !self.leaving || self.executors.any_running() {
            let now = Instant::now();
            let left =
                self.abandon_at.map_or(Duration::MAX, |at| at.saturating_duration_since(now));
            let handled = match inbox.recv_timeout(left) {
                Ok(Event::Message(message, mesh)) => self.handle_message(message, mesh),
                Ok(Event::Hangup) => {
                    on_hangup();
                    self.replaced = true;
                    self.handle_message(ToWorker::Exit(Exit::Abort), None)
                }
                Ok(Event::ExecutorExited(id, parked)) => {
                    self.executors.handle_exit(id, parked);
                    Ok(())
                }
                Ok(Event::ConnectionChanged) => Ok(()),
                Err(_) => break,
            };
            let handled = handled.and(self.peers.as_mut().map_or(Ok(()), Peers::forget_departed));
            if let Err(error) = handled.and_then(|()| self.start_if_due()) {
                self.reporter.send(&Report::Failed(error));
            }
            let met = |&worker: &usize| self.peers.as_ref().is_some_and(|p| p.has_met(worker));
            if self.awaited.take_if(|awaited| awaited.iter().all(met)).is_some() {
                self.reporter.send(&Report::Ready);
            }
        }
        self.reporter.send(&Report::Bye { stats: self.stats(), stuck: self.executors.stuck() });
        if let Some(peers) = self.peers.take()
            && !self.replaced
        {
            peers.close();
        }
    }

    fn handle_message(&mut self, message: ToWorker, mesh: ReceivedMesh) -> Result<(), RunError> {
        match message {
            ToWorker::Setup(_) => {}
            ToWorker::Wire(wiring) => {
                self.executors.order_rewire(&wiring.placement);
                self.next_wiring = Some((wiring, mesh));
            }
            ToWorker::Peers(addresses) => {
                if let Some(peers) = &mut self.peers {
                    peers.update(addresses)?;
                }
            }
            ToWorker::Orders(orders) => match &mut self.next_wiring {
                Some((wiring, _)) => wiring.orders = orders,
                None => self.executors.order(orders),
            },
            ToWorker::Poll => self.reporter.send(&Report::Stats(self.stats())),
            ToWorker::Exit(exit) => {
                self.leaving = true;
                self.next_wiring = None;
                if exit == Exit::Abort {
                    self.abandon_at.get_or_insert(Instant::now() + ABORT_GRACE);
                }
                self.executors.order_exit(exit);
            }
        }
        Ok(())
    }

    fn stats(&self) -> Stats {
        let network = self.peers.as_ref().map(|peers| peers.status(&self.settings));
        Stats { network, ..self.executors.stats() }
    }

    /// Opens the lanes of the next placement, and starts its executors.
    fn start_if_due(&mut self) -> Result<(), RunError> {
        let Some((wiring, mesh)) = self.next_wiring.take_if(|_| !self.executors.any_running())
        else {
            return Ok(());
        };
        let mesh = mesh.transpose()?;
        let plan = Plan::new(&self.topology.graph, &self.settings, wiring.placement)?;
        let (graph, settings) = (&self.topology.graph, &*self.settings);
        let threads = plan_threads(graph, settings, &plan.placement, self.number, self.cores);
        let (mesh, peers) = (mesh.as_ref(), self.peers.as_ref());
        let threads =
            Opener { plan: &plan, settings, worker: self.number, mesh, peers }.open(threads)?;
        self.reporter.send(&Report::Wired { version: plan.placement.version });
        // Until a peer knows of a successor, what it sends goes to the predecessor and is lost.
        let awaited = plan.tcp_peers(self.number).filter(|_| wiring.is_successor);
        self.awaited = Some(awaited.collect());
        let imports = wiring.imports.into_iter().map(|(task, state)| (task, state.into_vec()));
        let checkpoints =
            wiring.checkpoints.map(|it| WorkerCheckpoints::new(it, self.reporter.clone()));
        let context = WorkerContext {
            graph: graph.clone(),
            ranks: graph.ranks(),
            time_roles: graph.time_roles(),
            settings: self.settings.clone(),
            placement: plan.placement,
            incarnation: wiring.incarnation,
            is_successor: wiring.is_successor,
            ended: wiring.ended,
            states_to_restore: Lock::new(imports.collect()),
            checkpoints: checkpoints.transpose()?.map(Arc::new),
            orders: Lock::new(CurrentOrders { orders: Arc::new(wiring.orders), exit: None }),
            reporter: self.reporter.clone(),
            timer: self.timer.clone(),
        };
        self.executors.start(context, threads)
    }
}
