//! `eyewall top` in full-screen mode, on a pseudo-terminal.

use std::{
    fs::File,
    io::{Read, Write},
    os::fd::OwnedFd,
    process::{Child, Command, ExitStatus},
    sync::{Arc, Mutex},
    thread,
};

use eyewall_runtime::{Config, Running};
use nix::{
    pty::{Winsize, openpty},
    sys::{
        signal::{Signal, kill},
        termios::{Termios, tcgetattr},
    },
    unistd::Pid,
};

use crate::{rig::*, support::wait_until};

const ROWS: u16 = 6;
const COLUMNS: u16 = 50;

/// `eyewall top`, and the terminal that it runs on.
struct Top {
    process: Child,
    keyboard: File,
    terminal: OwnedFd,
    original_mode: Termios,
    screen: Arc<Mutex<vt100::Parser>>,
}

impl Top {
    fn start(running: &Running) -> Self {
        let size = Winsize { ws_row: ROWS, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&size, None).unwrap();
        let original_mode = tcgetattr(&pty.slave).unwrap();
        let terminal = || pty.slave.try_clone().unwrap();
        // In a session of its own, the command cannot reach the terminal that the tests run on.
        let mut command = Command::new("setsid");
        command.args(["--ctty", EYEWALL, "top", running.id(), "-d", "0.1"]).env("TERM", "xterm");
        let process =
            command.stdin(terminal()).stdout(terminal()).stderr(terminal()).spawn().unwrap();

        let screen = Arc::new(Mutex::new(vt100::Parser::new(ROWS, COLUMNS, 0)));
        let parser = screen.clone();
        let mut output = File::from(pty.master.try_clone().unwrap());
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(len @ 1..) = output.read(&mut buffer) {
                parser.lock().unwrap().process(&buffer[..len]);
            }
        });
        Self { process, keyboard: pty.master.into(), terminal: pty.slave, original_mode, screen }
    }

    fn contents(&self) -> String {
        self.screen.lock().unwrap().screen().contents()
    }

    #[track_caller]
    fn wait_for(&self, text: &str) {
        wait_until(&format!("the screen shows {text:?}"), || self.contents().contains(text));
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for the command to exit, and asserts that it has left the terminal as it found it.
    #[track_caller]
    fn exit_status(&mut self) -> ExitStatus {
        wait_until("top exits", || self.process.try_wait().unwrap().is_some());
        wait_until("the screen is restored", || {
            let parser = self.screen.lock().unwrap();
            !parser.screen().alternate_screen() && !parser.screen().hide_cursor()
        });
        assert_eq!(tcgetattr(&self.terminal).unwrap(), self.original_mode);
        self.process.wait().unwrap()
    }
}

impl Drop for Top {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn start_pipeline() -> Running {
    pipeline(&unique("screen")).start_local(light_load(Config::new())).unwrap()
}

#[test]
fn top_fits_the_terminal_and_scrolls() {
    let running = start_pipeline();
    let mut top = Top::start(&running);
    top.wait_for("2 more below");
    top.wait_for("FAIL/s  QUEUE  BUSY\n");

    // A capital B is also the last byte of the down arrow, but it must not scroll.
    top.press("BB\x1b[B");
    top.wait_for("1 more below");
    top.press("\x1b[6~");
    top.wait_for("0 more below");
    assert!(has_row(&top.contents(), "sink 2"), "{}", top.contents());
    top.press("k");
    top.wait_for("1 more below");

    top.press("q");
    assert!(top.exit_status().success());
}

#[test]
fn top_restores_the_terminal_however_it_ends() {
    let running = start_pipeline();
    let start = || {
        let top = Top::start(&running);
        top.wait_for("bottleneck");
        top
    };

    let mut interrupted = start();
    interrupted.press("\x03");
    assert!(interrupted.exit_status().success());

    let mut terminated = start();
    kill(Pid::from_raw(terminated.process.id() as i32), Signal::SIGTERM).unwrap();
    assert!(terminated.exit_status().success());

    let mut outlived = start();
    running.stop().unwrap();
    assert_eq!(outlived.exit_status().code(), Some(1));
    outlived.wait_for("eyewall: the topology has ended");
}
