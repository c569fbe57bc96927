//! Named channels as files: who may open them, what is refused, and what is left behind.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink},
    path::Path,
    thread,
    time::Duration,
};

use eyewall_shm::{Builder, Error, RecvError, list_in};
use nix::{
    sys::{
        resource::{Resource, setrlimit},
        stat::Mode,
    },
    unistd::{self, Gid, Uid, getegid, geteuid, mkfifo},
};

use crate::{
    child::{Child, PATIENCE, in_child},
    fixture::Place,
};

fn refusal<T: eyewall_shm::Payload + ?Sized>(builder: Builder, path: &Path) -> String {
    builder.open_path::<T>(path).unwrap_err().to_string()
}

#[test]
fn a_party_that_disagrees_is_told_how_and_harms_nothing() {
    let (place, same) = (Place::new(), Builder::one_to_one);
    let channel = same().capacity(4096).open_path::<u64>(&place.path).unwrap();
    let ours = r#"the channel carries "u64" (8 bytes, aligned to 8), not"#;
    assert_eq!(
        refusal::<f64>(same(), &place.path),
        format!(r#"{ours} "f64" (8 bytes, aligned to 8)"#)
    );
    assert_eq!(
        refusal::<[u8]>(same(), &place.path),
        format!(r#"{ours} "[u8]" (bytes of any length)"#)
    );
    assert!(refusal::<u32>(same().type_name("u64"), &place.path).contains("(4 bytes"));
    assert!(refusal::<u64>(Builder::one_to_many(1), &place.path).contains("not a broadcast"));
    assert!(refusal::<u64>(Builder::many_to_one(2), &place.path).contains("up to 2 senders"));
    assert!(refusal::<u64>(same().capacity(64), &place.path).contains("of 4096 bytes, not"));
    assert!(refusal::<u64>(same().type_name("x".repeat(209)), &place.path).contains("209"));

    channel.sender().unwrap().send(&1).unwrap();
    let again = same().type_name("u64").open_path::<i64>(&place.path).unwrap();
    assert_eq!((again.capacity(), *again.receiver().unwrap().try_recv().unwrap()), (4096, 1));
}

#[test]
fn a_name_is_one_short_printable_component() {
    for name in ["", "a/b", "/", "../x", "a\0b", "a\nb", &"x".repeat(201)] {
        assert!(matches!(Builder::one_to_one().open::<u8>(name), Err(Error::InvalidName(_))));
    }
    Builder::one_to_one().open::<u8>(&format!("{:x<200}", std::process::id())).unwrap();
}

#[test]
fn what_is_not_a_segment_is_refused_and_left_alone() {
    let (place, builder) = (Place::new(), Builder::one_to_one());
    let beside = |name| place.folder.path().join(name);
    let _real = builder.open_path::<u8>(&place.path).unwrap();
    for (link, target) in [("link", "channel"), ("dangling", "nothing")] {
        symlink(target, beside(link)).unwrap();
        assert!(matches!(builder.open_path::<u8>(beside(link)), Err(Error::SymbolicLink(_))));
    }
    for (name, text) in [("notes", "somebody's notes"), ("empty", "")] {
        fs::write(beside(name), text).unwrap();
        fs::set_permissions(beside(name), Permissions::from_mode(0o600)).unwrap();
    }
    fs::create_dir(beside("folder")).unwrap();
    mkfifo(&beside("pipe"), Mode::S_IRWXU).unwrap();
    for name in ["notes", "empty", "folder", "pipe"] {
        assert!(matches!(builder.open_path::<u8>(beside(name)), Err(Error::WrongMagic)), "{name}");
    }
    assert_eq!(fs::read_to_string(beside("notes")).unwrap(), "somebody's notes");
    assert!(refusal::<u8>(builder.clone(), &beside("missing/channel")).contains("missing"));
    assert_eq!(list_in(&place.folder).unwrap().len(), 1);
    let unsealed = File::open(&place.path).unwrap();
    assert!(matches!(builder.adopt::<u8>(unsealed.into()), Err(Error::Unsealed)));
}

#[test]
fn a_file_is_private_unless_a_group_is_named() {
    let (place, private) = (Place::new(), Builder::one_to_one());
    let shared = private.clone().group(getegid().to_string());
    let mode = || fs::metadata(&place.path).unwrap().mode() & 0o777;
    let channel = private.open_path::<u8>(&place.path).unwrap();
    assert_eq!(mode(), 0o600);
    drop(channel);

    let _channel = shared.open_path::<u8>(&place.path).unwrap();
    assert_eq!(mode(), 0o660);
    assert!(matches!(private.open_path::<u8>(&place.path), Err(Error::Exposed { .. })));
    fs::set_permissions(&place.path, Permissions::from_mode(0o666)).unwrap();
    assert!(matches!(shared.open_path::<u8>(&place.path), Err(Error::Exposed { .. })));
    let unknown = private.group("no such group").open_path::<u8>(&place.path);
    assert!(matches!(unknown, Err(Error::UnknownGroup(_))));
}

#[test]
fn two_users_share_a_channel_only_through_a_group_and_can_reclaim_each_others() {
    const GROUP: u32 = 54_321;
    let shared = Builder::one_to_one().group(GROUP.to_string());
    in_child(|path, link| {
        let user = 50_000 + u32::from(link.hear());
        unistd::setgroups(&[Gid::from_raw(GROUP)]).unwrap();
        unistd::setgid(Gid::from_raw(user)).unwrap();
        unistd::setuid(Uid::from_raw(user)).unwrap();
        if user == 50_000 {
            let mut sender = shared.open_path::<u64>(path).unwrap().sender().unwrap();
            sender.send(&7).unwrap();
            return link.pause();
        }
        let private = Builder::one_to_one().open_path::<u64>(path);
        assert!(matches!(private, Err(Error::ForeignOwner { owner: 50_000, .. })));
        let mut receiver = shared.open_path::<u64>(path).unwrap().receiver().unwrap();
        assert_eq!(*receiver.recv_timeout(PATIENCE).unwrap(), 7);
        link.pause();
        drop(receiver);
        // The folder is sticky, so the last party could only empty the file.
        assert_eq!(fs::metadata(path).unwrap().len(), 8);
        let channel = shared.open_path::<u8>(path).unwrap();
        assert_eq!(channel.receiver().unwrap().try_recv().unwrap_err(), RecvError::Empty);
    });
    if !geteuid().is_root() {
        return eprintln!("skipped: only root can play two users");
    }
    let place = Place::new();
    fs::set_permissions(&place.folder, Permissions::from_mode(0o1777)).unwrap();
    let [creator, mut guest] = [0, 1].map(|user| {
        let mut child = Child::spawn(&place.path);
        child.link.tell(user);
        child.link.hear();
        child
    });
    creator.kill();
    guest.link.tell(0);
    guest.finish();
    chown(&place.path, None, Some(GROUP + 1)).unwrap();
    assert!(matches!(shared.open_path::<u8>(&place.path), Err(Error::ForeignOwner { .. })));
    assert!(list_in(&place.folder).unwrap()[0].remove().unwrap() && place.is_empty());
}

#[test]
fn what_a_crash_leaves_is_listed_and_removed_or_reclaimed_but_a_live_channel_never() {
    in_child(|path, link| {
        let mut sender = Builder::one_to_many(2).open_path::<u8>(path).unwrap().sender().unwrap();
        sender.send(&1).unwrap();
        link.pause();
    });
    let place = Place::new();
    let listed = || list_in(&place.folder).unwrap().remove(0);
    for by_hand in [true, false] {
        let mut child = Child::spawn(&place.path);
        child.link.hear();
        assert!(!listed().is_abandoned() && !listed().remove().unwrap());
        child.kill();
        let entry = listed();
        assert!(entry.is_abandoned() && entry.bytes() > 2 << 20);
        assert_eq!((entry.path(), entry.name()), (&*place.path, None));
        if by_hand {
            assert!(entry.remove().unwrap());
        } else {
            let _of_another_type = Builder::one_to_one().open_path::<u64>(&place.path).unwrap();
            assert!(!entry.remove().unwrap());
        }
        assert!(place.is_empty());
    }
}

#[test]
fn parties_that_race_to_open_and_close_always_share_one_file_and_leave_none() {
    let (place, builder) = (Place::new(), Builder::one_to_one().capacity(64));
    let party = || {
        for _ in 0..300 {
            let one = builder.open_path::<u8>(&place.path).unwrap();
            let other = builder.open_path::<u8>(&place.path).unwrap();
            if let Ok(_sender) = one.sender() {
                assert!(matches!(other.sender(), Err(Error::Taken { .. })));
            }
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(party)));
    assert!(place.is_empty());
}

#[test]
fn a_limit_on_file_size_is_an_error_and_not_a_signal() {
    in_child(|_, _| {
        setrlimit(Resource::RLIMIT_FSIZE, 1 << 20, 1 << 20).unwrap();
        assert!(matches!(Builder::one_to_one().anonymous::<u8>(), Err(Error::NoSpace { .. })));
        Builder::one_to_one().capacity(512 << 10).anonymous::<u8>().unwrap();
    });
    Child::spawn("").finish();
}

#[test]
fn a_viewer_that_starts_first_can_wait_for_the_camera_to_choose_the_capacity() {
    in_child(|path, link| {
        let _channel = Builder::one_to_many(2).capacity(4 << 20).open_path::<[u8]>(path).unwrap();
        link.pause();
    });
    let place = Place::new();
    let view = |timeout| Builder::one_to_many(2).open_existing_path::<[u8]>(&place.path, timeout);
    assert!(matches!(view(Duration::ZERO), Err(Error::NotFound(_))));
    assert!(place.is_empty());
    let camera = Child::spawn(&place.path);
    assert_eq!(view(PATIENCE).unwrap().capacity(), 4 << 20);
    // What a crash has left is not a channel to join.
    camera.kill();
    assert!(matches!(view(Duration::ZERO), Err(Error::NotFound(_))));
}
