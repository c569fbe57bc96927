//! The `word_count` example, from the outside.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fs::{self, File},
    io::{Read, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    thread,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tempfile::TempDir;

use crate::support::{Log, example, wait_until};

const FREE_PORTS: &str = "supervisor.slots.ports=[0, 0, 0, 0]";
const FLOOR: &str = "-c topology.executor.send.buffer.size=1";

/// An example that runs in a folder and a process group of its own.
pub struct Program {
    child: Child,
    folder: TempDir,
}

pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Program {
    pub fn start(
        name: &str,
        arguments: &str,
        files: &[(&str, &[u8])],
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
        let file = |name| File::create(folder.path().join(name)).unwrap();
        let mut command = Command::new(example(name));
        command.current_dir(&folder).process_group(0).args(arguments.split_whitespace());
        command.stdin(Stdio::piped()).stdout(file("stdout")).stderr(file("stderr"));
        Self { child: adjust(&mut command).spawn().unwrap(), folder }
    }

    fn type_in(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// The live processes of its group.
    fn processes(&self) -> Vec<String> {
        let group = self.child.id().to_string();
        let member = |pid: &String| {
            let stat = read(&format!("/proc/{pid}/stat"));
            let fields: Vec<_> = stat.rsplit(") ").next().unwrap().split(' ').collect();
            matches!(fields[..], [state, _, own, ..] if state != "Z" && own == group)
        };
        let all = fs::read_dir("/proc").unwrap().flatten();
        all.filter_map(|entry| entry.file_name().into_string().ok()).filter(member).collect()
    }

    /// Waits for it, and for every process that it started.
    pub fn end(mut self) -> Ended {
        wait_until("it exits", || self.child.try_wait().unwrap().is_some());
        wait_until("its workers are gone", || self.processes().is_empty());
        let output = |name| fs::read_to_string(self.folder.path().join(name)).unwrap();
        let (stdout, stderr) = (output("stdout"), output("stderr"));
        Ended { code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn start(arguments: &str, files: &[(&str, &[u8])]) -> Program {
    Program::start("word_count", arguments, files, |command| command.args(["-c", FREE_PORTS]))
}

fn count(arguments: &str, text: &str) -> Ended {
    start(&format!("{arguments} text"), &[("text", text.as_bytes())]).end()
}

/// Words of very different frequencies, between all kinds of white space and some that is none.
fn text(words: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(7);
    let stems = ["w", "É", "a\u{a0}", "\u{b}", "#"];
    let gaps = [" ", " ", " ", "  ", "\t", "\n", "\r\n", "\n\n", "\x0c"];
    let word = |_| {
        let rank = rng.usize(..3000).pow(2) / 3000;
        format!("{}{rank}{}", stems[rank % stems.len()], gaps[rng.usize(..gaps.len())])
    };
    (0..words).map(word).collect()
}

fn expected(text: &str) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for word in text.split([' ', '\t', '\n', '\r', '\x0c']).filter(|word| !word.is_empty()) {
        *counts.entry(word).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts.iter().map(|(word, count)| format!("{count}\t{word}\n")).collect()
}

#[track_caller]
fn assert_counted(ended: &Ended, expected: &str) {
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    assert!(ended.stdout == expected, "the counts differ; {}", ended.stderr);
}

#[test]
fn it_equals_an_independent_count_however_it_is_run() {
    let text = text(10_000);
    let expected = expected(&text);
    for (workers, transport) in
        [(1, "shm"), (1, "tcp"), (2, "shm"), (2, "tcp"), (4, "shm"), (4, "tcp")]
    {
        let layout = format!("--workers {workers} --transport {transport}");
        for options in ["", FLOOR, "--acks", &format!("--acks {FLOOR}")] {
            let ended = count(&format!("{layout} {options}"), &text);
            assert_counted(&ended, &expected);
            let summary = ended.stderr;
            assert!(summary.starts_with("10000 words in ") && summary.contains(" words/s"));
            assert_eq!(summary.lines().count(), 1, "{summary}");
            assert_eq!(summary.contains(transport), workers > 1, "{summary}");
        }
        assert_counted(&count(&layout, ""), "");
    }
}

#[test]
fn one_line_of_20_megabytes_is_counted() {
    let words = ["y".repeat(4_000_000), format!("{} ", "z".repeat(999)).repeat(16_000)];
    let text = words.join(" ");
    let expected = format!("16000\t{}\n1\t{}\n", "z".repeat(999), words[0]);
    for options in ["--workers 2".to_owned(), format!("--workers 4 --transport tcp {FLOOR}")] {
        assert_counted(&count(&options, &text), &expected);
    }
}

#[test]
fn it_reads_standard_input_or_several_files_several_times() {
    let mut piped = start("--workers 4", &[]);
    piped.type_in("\u{feff}b a\r\nb");
    piped.child.stdin.take();
    assert_counted(&piped.end(), "2\tb\n1\ta\n");
    let files = start("--repeat 3 one two", &[("one", b"a b"), ("two", b"b\n")]);
    assert_counted(&files.end(), "6\tb\n3\ta\n");
}

#[test]
fn top_shortens_the_table_but_not_the_total() {
    for options in ["", "-c topology.guarantee=exactly-once -c topology.state.dir=state"] {
        let ended = count(&format!("--workers 2 --repeat 10 --top 2 {options}"), "a b c\nc b c\n");
        assert_counted(&ended, "30\tc\n20\tb\n");
        assert!(ended.stderr.starts_with("60 words in "), "{}", ended.stderr);
    }
}

#[test]
fn an_option_wins_over_the_file_and_a_setting_over_both() {
    let yaml = b"topology.workers: 2\ntopology.transport: tcp\nnimbus.seeds: [a]\nui.port: 1\n";
    let summary = |options| {
        let files = [("storm.yaml", &yaml[..]), ("text", b"a")];
        let ended = start(&format!("--config storm.yaml {options} text"), &files).end();
        assert_eq!(ended.stderr.matches("passing over 2 of").count(), 1, "{}", ended.stderr);
        ended.stderr
    };
    assert!(summary("").contains("workers: 2; transport: ring, tcp on "));
    assert!(summary("--workers 3 --transport auto").contains("workers: 3; transport: ring, shm"));
    assert!(summary("--workers 3 -c topology.workers=4").contains("workers: 4"));
}

#[test]
fn an_error_gives_its_cause_no_counts_and_no_process() {
    let latin = [text(30_000).replace('\n', " ").as_bytes(), b"\n\ncaf\xe9"].concat();
    for (arguments, cause) in [
        ("--workers 4 missing", "\"lines\" task 5 failed: cannot read missing"),
        ("--workers 4 latin", "latin:3: this line is not valid UTF-8"),
        ("--workers 4 --transport tcp latin", "latin:3: this line is not valid UTF-8"),
        ("-c topology.max.tuple.bytes=9 latin", "latin:1: this line is over the limit of 9"),
        ("--config missing latin", "cannot read missing"),
        ("--workers 0 latin", "topology.workers is 0"),
        ("-c workers latin", "expected key=value"),
        (".", "cannot read .: Is a directory"),
    ] {
        let ended = start(arguments, &[("latin", &latin)]).end();
        assert_eq!((ended.code, ended.stdout.as_str()), (Some(1), ""), "{arguments}");
        assert!(ended.stderr.contains(cause), "{}", ended.stderr);
    }
}

#[test]
fn a_closed_output_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let program = Program::start("word_count", "text", &[("text", b"a")], |c| c.stdout(writer));
    let ended = program.end();
    assert_eq!((ended.code, ended.stderr.lines().count()), (Some(0), 1), "{}", ended.stderr);
}

#[test]
fn a_terminal_shows_the_rate_while_it_runs() {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut program = Program::start("word_count", "", &[], |c| c.stderr(terminal.slave));
    let shown = Log::default();
    let (log, screen) = (shown.clone(), std::io::BufReader::new(File::from(terminal.master)));
    thread::spawn(move || screen.bytes().map_while(Result::ok).for_each(|byte| log.push(byte)));
    program.type_in("a b c\n");
    wait_until("a rate is shown", || String::from_utf8_lossy(&shown.all()).contains("3 words, "));
    program.child.stdin.take();
    assert_counted(&program.end(), "1\ta\n1\tb\n1\tc\n");
}

/// The inodes of the TCP sockets that are listening.
fn listening() -> Vec<String> {
    let table = read("/proc/net/tcp");
    let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row[3] == "0A").map(|row| format!("socket:[{}]", row[9])).collect()
}

#[test]
fn ctrl_c_or_a_kill_leaves_no_process_port_or_shared_memory() {
    for (transport, ports) in [("shm", 0), ("tcp", 2)] {
        for interrupt in [true, false] {
            let mut program = start(&format!("--workers 2 --transport {transport}"), &[]);
            // It is more than a pipe holds, so the spout is reading by the end.
            program.type_in(&format!("{}\n", "w".repeat(999)).repeat(200));
            let (parent, processes) = (program.child.id(), program.processes());
            assert_eq!(processes.len(), 3);

            let mut sockets = Vec::new();
            for pid in processes {
                let open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
                let open = open.filter_map(|entry| fs::read_link(entry.path()).ok());
                sockets.extend(open.map(|target| target.display().to_string()));
                // Shared memory with no name in any folder ends with its processes.
                let maps = read(&format!("/proc/{pid}/maps"));
                let mut shared =
                    maps.lines().filter(|map| map.contains(" rw-s ") && map.contains('/'));
                assert!(shared.all(|map| map.ends_with("(deleted)")), "{maps}");
            }
            let own_ports =
                || listening().iter().filter(|&socket| sockets.contains(socket)).count();
            wait_until("its ports are seen", || own_ports() == ports);

            if interrupt {
                wait_until("it catches signals", || {
                    let threads = fs::read_dir(format!("/proc/{parent}/task")).unwrap().flatten();
                    let mut names = threads.filter_map(|t| fs::read(t.path().join("comm")).ok());
                    names.any(|name| name.starts_with(b"eyewall-signals"))
                });
                killpg(Pid::from_raw(parent as i32), Signal::SIGINT).unwrap();
            } else {
                program.child.kill().unwrap();
            }
            let ended = program.end();
            assert_eq!(ended.code, interrupt.then_some(130), "{}", ended.stderr);
            wait_until("its ports are free", || own_ports() == 0);
        }
    }
}
