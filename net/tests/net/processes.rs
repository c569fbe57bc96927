//! What takes a process of its own: being killed, a system call filter, the environment, a limit.

use std::{
    env,
    fs::File,
    net::SocketAddr,
    panic::AssertUnwindSafe,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use eyewall_net::{Builder, Driver, Error};

use crate::{raw::Raw, rig::*};

on_both_drivers! {
    a_killed_listener_binds_again_at_once_and_its_peer_reconnects,
    a_want_of_descriptors_is_survived_without_spinning,
    a_forked_child_can_drop_an_endpoint_and_closes_nothing,
}

const DRIVER: &str = "EYEWALL_NET_DRIVER";
const ROLE: &str = "EYEWALL_TEST_ROLE";

/// This program, playing a role in `child`. It is killed when dropped.
struct Process(Child);

impl Process {
    fn start(role: &str, driver: &str) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "processes::child", "--ignored", "--nocapture"]);
        Self(command.env(ROLE, role).env(DRIVER, driver).stdout(Stdio::null()).spawn().unwrap())
    }

    #[track_caller]
    fn expect_success(mut self) {
        eventually(|| self.0.try_wait().unwrap().is_some());
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
#[ignore = "other tests run it, as their other process"]
fn child() {
    let Ok(role) = env::var(ROLE) else { return };
    match role.split_once(' ').unwrap() {
        ("echo", address) => echo(address.parse().unwrap()),
        ("refuse-setup", errno) => refuse(libc::SYS_io_uring_setup, errno.parse().unwrap()),
        ("refuse-enter", errno) => refuse(libc::SYS_io_uring_enter, errno.parse().unwrap()),
        ("starve", _) => starve(),
        ("fork", _) => fork(),
        ("expect", outcome) => {
            let bound = Builder::new("a").bind();
            assert_eq!(
                bound.map_or_else(|it| it.to_string(), |it| it.driver().to_string()),
                outcome
            );
            assert_eq!(
                Builder::new("a").driver(Driver::Epoll).bind().unwrap().driver(),
                Driver::Epoll
            );
        }
        _ => unreachable!(),
    }
}

/// Answers each message with its process id.
fn echo(address: SocketAddr) {
    let b = Builder::new("b").listen(address).bind().unwrap();
    let (mut reader, mut writer) = (reader(&b, "a", 1, 1 << 16), writer(&b, "a", 1, 4096));
    loop {
        assert!(reader.recv_timeout(LONG_WAIT).unwrap().iter().eq(&[7; 1000]));
        writer.send_timeout(&std::process::id().to_le_bytes(), LONG_WAIT).unwrap();
    }
}

fn a_killed_listener_binds_again_at_once_and_its_peer_reconnects(rig: Rig) {
    let (a, address) = (rig.bind("a"), rig.bind("b").local_addr());
    a.connect("b", address).unwrap();
    let (mut writer, mut reader) = (writer(&a, "b", 1, 1 << 16), reader(&a, "b", 1, 4096));
    thread::spawn(move || while writer.send(&[7; 1000]).is_ok() {});
    for _ in 0..15 {
        let listener = Process::start(&format!("echo {address}"), &rig.driver.to_string());
        for _ in 0..100 {
            while *reader.recv_timeout(LONG_WAIT).unwrap() != listener.0.id().to_le_bytes() {}
        }
    }
    assert_eq!((a.counters().restarts, a.counters().violations), (14, 0));
}

/// Has a system call fail for this thread and those that it starts, as a container's filter does.
fn refuse(system_call: libc::c_long, errno: i32) {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, system_call as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | errno as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel copies the program, which outlives the call.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize), 0);
        let mode = libc::SECCOMP_MODE_FILTER as usize;
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program), 0);
    }

    let (a, b) = (Rig::new(Driver::Epoll).bind("a"), Builder::new("b").bind().unwrap());
    assert_eq!(b.driver(), Driver::Epoll);
    assert_eq!(log().lines().count(), 1, "{}", log());
    assert!(log().contains(&std::io::Error::from_raw_os_error(errno).to_string()), "{}", log());
    a.connect("b", b.local_addr()).unwrap();
    let (mut writer, mut reader) = lane(&a, &b, 1, 4096);
    stream(&mut writer, &mut reader, 0..100, 5000);

    let demanded = Builder::new("c").driver(Driver::IoUring).bind();
    assert!(
        matches!(demanded, Err(Error::Driver(Driver::IoUring, it)) if it.raw_os_error() == Some(errno))
    );
}

#[test]
fn where_io_uring_is_refused_traffic_flows_over_epoll_and_the_log_says_why() {
    for errno in [libc::EPERM, libc::ENOSYS, libc::ENOMEM, libc::EINVAL] {
        Process::start(&format!("refuse-setup {errno}"), "").expect_success();
        Process::start(&format!("refuse-enter {errno}"), "").expect_success();
    }
}

#[test]
fn the_environment_can_demand_a_driver() {
    Process::start("expect epoll", "epoll").expect_success();
    let error = r#"expect EYEWALL_NET_DRIVER must be io_uring or epoll, not "uring""#;
    Process::start(error, "uring").expect_success();
}

fn starve() {
    let rig = Rig::new(Driver::Epoll);
    let limit = libc::rlimit { rlim_cur: 64, rlim_max: 64 };
    // SAFETY: the limit can be read.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
    let (a, meter) = Meter::bind(
        Builder::new("a").listen((rig.ip, 0)).handshake_timeout(Duration::from_secs(60)),
    );
    let _first = Raw::greet(a.local_addr(), "first");
    let mut files: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
    files.pop();
    let _waiting = Raw::dial(a.local_addr());
    eventually(|| log().contains("cannot accept"));
    meter.recv().unwrap().expect_rest();
    drop(files);
    Raw::greet(a.local_addr(), "second");
}

fn a_want_of_descriptors_is_survived_without_spinning(rig: Rig) {
    Process::start("starve ", &rig.driver.to_string()).expect_success();
}

fn fork() {
    let (a, (b, mut engine)) =
        (Builder::new("a").bind().unwrap(), Builder::new("b").bind_driven().unwrap());
    a.connect("b", b.local_addr()).unwrap();
    let (mut writer, mut reader) = lane(&a, &b, 1, 4096);
    let mut cross = |engine: &mut eyewall_net::Engine| {
        writer.send(b"hello").unwrap();
        eventually(|| engine.turn(Duration::ZERO).is_ok() && reader.try_recv().is_ok());
    };
    cross(&mut engine);
    // SAFETY: the child only frees memory, which the C library keeps possible, and exits.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let dropped = std::panic::catch_unwind(AssertUnwindSafe(|| drop((engine, a, b))));
        // SAFETY: `_exit` runs nothing of the parent's.
        unsafe { libc::_exit(dropped.is_err().into()) }
    }
    let mut status = -1;
    // SAFETY: `status` can be written.
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
    cross(&mut engine);
    assert_eq!(b.counters().disconnects, 0);
}

fn a_forked_child_can_drop_an_endpoint_and_closes_nothing(rig: Rig) {
    Process::start("fork ", &rig.driver.to_string()).expect_success();
}
