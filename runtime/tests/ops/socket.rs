//! The control socket, with clients that misbehave and supervisors that die.

use std::{
    env,
    io::{Read, Write},
    os::{
        linux::net::SocketAddrExt,
        unix::{
            net::{SocketAddr, UnixListener, UnixStream},
            process::CommandExt,
        },
    },
    process::{Child, Command, Stdio},
    thread,
};

use eyewall_runtime::{Config, Control, ControlError, limits, status::State};
use nix::{
    sys::{
        signal::{Signal, kill},
        wait::{WaitPidFlag, waitpid},
    },
    unistd::{Pid, geteuid},
};

use crate::{
    rig::*,
    support::{DEADLINE, assert_contains, wait_until},
};

/// When this variable is set, a test plays the part of its own child process.
const ROLE: &str = "EYEWALL_TEST_ROLE";

/// A command that runs the current test again, with `ROLE` set to `role`.
fn child_process(role: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.args(["--exact", thread::current().name().unwrap()]).env(ROLE, role);
    command.stdout(Stdio::null());
    command
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn socket_path(id: &str, name: &str) -> String {
    format!("eyewall/{}/{id}/{name}", geteuid())
}

/// Connects, and returns the connection if the supervisor sends its greeting.
fn dial(path: &str) -> Option<UnixStream> {
    let mut socket =
        UnixStream::connect_addr(&SocketAddr::from_abstract_name(path).unwrap()).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket.read_exact(&mut [0; 8]).ok().map(|()| socket)
}

#[test]
fn garbage_gets_no_answer_and_does_no_harm() {
    let name = unique("garbage");
    let running = pipeline(&name).start_local(light_load(Config::new())).unwrap();
    let framed = |body: &[u8]| [&(body.len() as u64).to_le_bytes(), body].concat();
    let nested = [&b"\x81\xa3Ask\x81\xa9Rebalance\x81\xa1x"[..], &[0x91; 100_000]].concat();
    let mut garbage = vec![b"GET / HTTP/1.1\r\n\r\n".to_vec(), vec![0xff; 8], framed(&nested)];
    let mut random = fastrand::Rng::with_seed(7);
    garbage.extend((0..64).map(|len| framed(&Vec::from_iter((0..len).map(|_| random.u8(..))))));
    for bytes in garbage {
        let mut socket = dial(&socket_path(running.id(), &name)).unwrap();
        let mut answer = Vec::new();
        socket.write_all(&bytes).unwrap();
        let _ = socket.read_to_end(&mut answer);
        assert_eq!(answer, b"");
    }
    assert_eq!(Control::connect(&name).unwrap().status().unwrap().state, State::Active);
}

#[test]
fn idle_clients_are_limited_and_then_cut_off() {
    let name = unique("idlers");
    let running = pipeline(&name).start_local(light_load(Config::new())).unwrap();
    let control = Control::connect(&name).unwrap();
    let path = socket_path(running.id(), &name);
    let mut idlers = Vec::new();
    wait_until("a client is turned away", || {
        idlers.extend(dial(&path));
        control.activate().is_err_and(|error| error.to_string().contains("it has 32 clients"))
    });
    assert!(idlers.len() <= limits::CLIENTS);
    assert_eq!(idlers[0].read(&mut [0]).unwrap(), 0);
    wait_until("there is room again", || control.activate().is_ok());
}

#[test]
fn another_user_is_not_greeted() {
    if let Ok(path) = env::var(ROLE) {
        assert!(dial(&path).is_none());
        return;
    }
    if !geteuid().is_root() {
        eprintln!("skipped: only root can start a process as another user");
        return;
    }
    let name = unique("private");
    let running = pipeline(&name).start_local(light_load(Config::new())).unwrap();
    let mut client = child_process(&socket_path(running.id(), &name));
    assert!(!client.status().unwrap().success(), "its own user is greeted");
    assert!(client.uid(65534).gid(65534).status().unwrap().success());
}

#[test]
fn a_frozen_supervisor_is_an_error_and_a_killed_one_leaves_nothing() {
    if let Ok(name) = env::var(ROLE) {
        let _running = pipeline(&name).start_local(light_load(Config::new())).unwrap();
        thread::sleep(DEADLINE);
        return;
    }
    let name = unique("mortal");
    let supervisor = KillOnDrop(child_process(&name).spawn().unwrap());
    let pid = Pid::from_raw(supervisor.0.id() as i32);
    let state = || Ok::<_, ControlError>(Control::connect(&name)?.status()?.state);
    wait_until("it runs", || state() == Ok(State::Active));
    let control = Control::connect(&name).unwrap();

    kill(pid, Signal::SIGSTOP).unwrap();
    waitpid(pid, Some(WaitPidFlag::WUNTRACED)).unwrap();
    assert_contains(&refusal(&["kill", &name]), "it does not answer");
    kill(pid, Signal::SIGCONT).unwrap();
    assert_eq!(state(), Ok(State::Active), "a command that was given up on is not carried out");

    drop(supervisor);
    assert_eq!(control.status().unwrap_err(), ControlError::Ended);
    assert_eq!(state(), Err(ControlError::NotRunning { name: name.clone() }));
    assert!(!String::from_utf8_lossy(&std::fs::read("/proc/net/unix").unwrap()).contains(&name));
}

#[test]
fn a_supervisor_of_another_version_is_reported() {
    let name = unique("future");
    let address = SocketAddr::from_abstract_name(socket_path("0000cafe", &name)).unwrap();
    let listener = UnixListener::bind_addr(&address).unwrap();
    let greet = |mut client: UnixStream| drop(client.write_all(b"eyewall\x02"));
    thread::spawn(move || listener.incoming().flatten().for_each(greet));
    assert_contains(&refusal(&["status", &name]), "another version of Eyewall");
}
