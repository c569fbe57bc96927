//! Channels on other file systems and under other limits. Each test mounts what it needs in a
//! namespace of its own.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    os::unix::process::CommandExt,
    path::Path,
};

use eyewall_shm::{Builder, Error, Gone, SendError};
use nix::{
    fcntl::{OFlag, open},
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
    sys::stat::Mode,
    unistd::{self, getegid, geteuid},
};

use crate::{
    child::{Child, PATIENCE, in_child},
    fixture::{Place, frame, why_gone},
};

const NONE: Option<&str> = None;

/// Runs the child's part of the test in new user and mount namespaces. Its argument is a folder.
fn run_in_namespaces() {
    let place = Place::new();
    let maps = [
        (c"/proc/self/setgroups", "deny".to_owned()),
        (c"/proc/self/uid_map", format!("0 {} 1", geteuid())),
        (c"/proc/self/gid_map", format!("0 {} 1", getegid())),
    ];
    let enter_own_namespaces = move || {
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        for (path, text) in &maps {
            unistd::write(open(*path, OFlag::O_WRONLY, Mode::empty())?, text.as_bytes())?;
        }
        Ok(())
    };
    // SAFETY: between fork and exec the closure only makes system calls.
    let child = Child::spawn_with(place.folder.path(), |command| unsafe {
        command.pre_exec(enter_own_namespaces);
    });
    match child {
        Ok(child) => child.finish(),
        Err(error) => eprintln!("skipped: no user namespace to mount in: {error}"),
    }
}

fn mount_tmpfs(folder: &str, options: &str) {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE).unwrap();
    mount(Some("tmpfs"), folder, Some("tmpfs"), MsFlags::empty(), Some(options)).unwrap();
}

#[test]
fn a_full_file_system_refuses_a_new_channel_and_spares_an_old_one() {
    in_child(|folder, _| {
        mount_tmpfs(folder, "size=1m");
        let path = Path::new(folder).join("channel");
        let refusal =
            Builder::one_to_one().capacity(8 << 20).open_path::<u8>(&path).unwrap_err().to_string();
        assert!(refusal.starts_with("no space for a segment of 8392704 bytes"), "{refusal}");
        assert_eq!(fs::read_dir(folder).unwrap().count(), 0);

        let channel = Builder::one_to_one().capacity(64 << 10).open_path::<[u8]>(path).unwrap();
        let filled =
            File::create(Path::new(folder).join("filler")).unwrap().write_all(&[1; 1 << 20]);
        assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);
        let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
        for n in 0..200 {
            sender.send(&[n; 1000]).unwrap();
            assert_eq!(*receiver.recv().unwrap(), [n; 1000]);
        }
    });
    run_in_namespaces();
}

#[test]
fn on_a_full_file_system_a_broadcast_holds_fewer_small_messages_and_loses_none() {
    in_child(|folder, _| {
        mount_tmpfs(folder, "size=1m");
        let builder = Builder::one_to_many(2).capacity(256 << 10);
        let channel = builder.open_path::<[u8]>(Path::new(folder).join("channel")).unwrap();
        let mut sender = channel.sender().unwrap();
        let mut receivers = [channel.receiver().unwrap(), channel.receiver().unwrap()];
        let mut next = 0;
        let mut burst = |len| {
            let first = next;
            while sender.try_send(&frame(next, len)) != Err(SendError::Full) {
                next += 1;
            }
            for receiver in &mut receivers {
                for number in first..next {
                    assert_eq!(*receiver.try_recv().unwrap(), frame(number, len));
                }
                assert!(receiver.try_recv().is_err());
            }
            next - first
        };
        let filler = Path::new(folder).join("filler");
        let fill_up = || {
            let filled = File::create(&filler).unwrap().write_all(&[1; 1 << 20]);
            assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);
        };
        fill_up();
        for _ in 0..20 {
            assert!((1..=8).contains(&burst(1000)));
            assert!(burst(5000) > 0);
        }
        fs::remove_file(&filler).unwrap();
        assert!(burst(1000) >= 257);
        // These give the lanes' memory back, and the filler takes it.
        for _ in 0..10 {
            assert!(burst(5000) >= 51);
            fill_up();
        }
        assert!((0..20).all(|_| burst(1000) > 0));
    });
    run_in_namespaces();
}

#[test]
fn on_overlayfs_a_living_party_keeps_its_end_and_a_dead_one_loses_it() {
    let builder = Builder::one_to_one().capacity(4096);
    in_child(|folder, link| {
        if let Some(path) = folder.strip_prefix("sender ") {
            let mut sender = builder.open_path::<u8>(path).unwrap().sender().unwrap();
            sender.send(&7).unwrap();
            return link.pause();
        }
        mount_tmpfs(folder, "size=1m");
        for layer in ["lower", "upper", "work", "merged"] {
            fs::create_dir(Path::new(folder).join(layer)).unwrap();
        }
        let layers =
            format!("lowerdir={folder}/lower,upperdir={folder}/upper,workdir={folder}/work");
        let merged = format!("{folder}/merged");
        let overlay = Some("overlay");
        if let Err(error) = mount(overlay, &*merged, overlay, MsFlags::empty(), Some(&*layers)) {
            return eprintln!("skipped: cannot mount an overlay: {error}");
        }
        let path = format!("{merged}/channel");
        let channel = match builder.open_path::<u8>(&path) {
            // Before Linux 6.10 an overlay has no `O_TMPFILE`, and the open says so.
            Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::Unsupported => return,
            opened => opened.unwrap(),
        };
        let mut receiver = channel.receiver().unwrap();
        let second = builder.open_path::<u8>(&path).unwrap().receiver();
        assert!(matches!(second, Err(Error::Taken { .. })));

        let mut sender = Child::spawn(format!("sender {path}"));
        sender.link.hear();
        assert!(matches!(channel.sender(), Err(Error::Taken { .. })));
        sender.kill();
        assert_eq!(*receiver.recv_timeout(PATIENCE).unwrap(), 7);
        assert_eq!(why_gone(receiver.recv_timeout(PATIENCE)), Gone::Died);
    });
    run_in_namespaces();
}

/// The child is shown a made-up cgroup, because only root could put it in a real one.
#[test]
fn a_segment_that_is_larger_than_the_cgroups_limit_is_refused() {
    in_child(|folder, _| {
        mount_tmpfs(folder, "size=64m");
        let mounts = format!("1 0 0:1 / {folder} rw - cgroup2 cgroup2 rw\n");
        let files = [
            ("cgroup", "0::/\n"),
            ("mountinfo", &mounts),
            ("memory.max", "12000000\n"),
            ("memory.current", "5000000\n"),
            ("memory.stat", "anon 5000000\n"),
            ("memory.swap.max", "0\n"),
            ("memory.swap.current", "0\n"),
        ];
        for (name, text) in files {
            fs::write(format!("{folder}/{name}"), text).unwrap();
        }
        for name in ["cgroup", "mountinfo"] {
            let (made_up, real) = (format!("{folder}/{name}"), format!("/proc/self/{name}"));
            mount(Some(&*made_up), &*real, NONE, MsFlags::MS_BIND, NONE).unwrap();
        }
        let path = format!("{folder}/channel");
        let too_large = Builder::one_to_one().capacity(8 << 20);
        assert!(matches!(too_large.anonymous::<u8>(), Err(Error::NoSpace { .. })));
        assert!(matches!(too_large.open_path::<u8>(&path), Err(Error::NoSpace { .. })));
        Builder::one_to_one().capacity(4 << 20).open_path::<u8>(&path).unwrap();

        // A broadcast's lanes stop growing at the limit too.
        let channel = Builder::one_to_many(8).capacity(4 << 20).anonymous::<[u8]>().unwrap();
        let (mut sender, _receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
        fs::write(format!("{folder}/memory.current"), "11900000\n").unwrap();
        let held = (0..).take_while(|_| sender.try_send(&[0; 1000]).is_ok()).count();
        assert!((1..256).contains(&held), "{held}");
    });
    run_in_namespaces();
}
