//! Seeing inside a channel.

use std::{fs, process, thread, time::Duration};

use eyewall_shm::{Builder, Error, RecvError, Role, SendError, Shape, Tail, inspect_path, service};

use crate::{
    child::{Child, PATIENCE, in_child},
    fixture::{Place, frame},
};

#[test]
fn a_stopped_reader_that_holds_a_broadcast_up_is_named_and_looking_changes_nothing() {
    let builder = || Builder::one_to_many(4).capacity(16 << 10);
    in_child(|path, link| {
        let _receiver = builder().open_path::<[u8]>(path).unwrap().receiver().unwrap();
        link.pause();
    });
    for (version, len) in [(2, 100), (2, 3000), (1, 3000)] {
        let place = Place::new();
        let channel = builder().layout_version(version).open_path::<[u8]>(&place.path).unwrap();
        let (mut sender, mut prompt) = (channel.sender().unwrap(), channel.receiver().unwrap());
        let mut child = Child::spawn(&place.path);
        child.link.hear();
        child.stop();
        let mut sent = 0;
        while sender.try_send(&frame(sent, len)).is_ok() {
            drop(prompt.try_recv().unwrap());
            sent += 1;
        }

        let before = fs::read(&place.path).unwrap();
        let status = inspect_path(&place.path).unwrap();
        assert!(fs::read(&place.path).unwrap() == before);
        assert_eq!(status.shape, Shape::OneToMany { receivers: 4 });
        assert_eq!((status.layout_version, status.capacity), (version, 16 << 10));
        assert_eq!((&*status.message_type.name, status.message_type.size), ("[u8]", None));
        let (us, them) = (Some(process::id()), Some(child.id()));
        assert_eq!(Vec::from_iter(status.parties.iter().map(|party| party.pid)), [us, them]);
        let ends = status
            .ends
            .iter()
            .map(|it| (it.role, it.party.pid, it.backlog.messages, it.holds_back));
        let expected = [
            (Role::Sender, us, sent, false),
            (Role::Receiver, us, 0, false),
            (Role::Receiver, them, sent, true),
        ];
        assert_eq!(Vec::from_iter(ends), expected);
        assert_eq!(status.backlog.bytes, sent * len as u64);
        assert_eq!(sender.backlog().unwrap(), status.backlog);

        child.kill();
        let status = inspect_path(&place.path).unwrap();
        assert_eq!((status.parties.len(), status.ends.len(), status.backlog.messages), (1, 2, 0));
    }
}

#[test]
fn a_reader_that_holds_the_sender_back_is_named_when_sizes_are_mixed() {
    let old_broadcast = Builder::one_to_many(2).layout_version(1);
    for builder in [Builder::one_to_many(2), old_broadcast, Builder::one_to_one()] {
        let place = Place::new();
        let channel = builder.open_path::<[u8]>(&place.path).unwrap();
        let (mut sender, _receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
        let is_named = || inspect_path(&place.path).unwrap().ends.iter().any(|end| end.holds_back);
        let large = frame(0, 400_000);
        sender.try_send(&large).unwrap();
        assert!(!is_named());
        sender.try_send(&large).unwrap();
        sender.try_send(&[0; 16]).unwrap();
        assert_eq!(sender.try_send(&large), Err(SendError::Full));
        assert!(is_named());
    }
}

#[test]
fn a_backlog_counts_the_messages_of_batches_and_not_what_is_missed() {
    let channel = Builder::many_to_one(2).capacity(256).anonymous::<u32>().unwrap();
    let mut senders = [channel.sender().unwrap(), channel.sender().unwrap()];
    let mut receiver = channel.receiver().unwrap();
    senders[0].reserve(5).unwrap().commit();
    drop(receiver.try_recv().unwrap());
    senders[1].reserve(3).unwrap().commit();
    assert_eq!(senders.each_ref().map(|sender| sender.backlog().unwrap().messages), [4, 3]);
    let backlog = receiver.backlog().unwrap();
    assert_eq!((backlog.messages, backlog.bytes), (7, 28));

    let place = Place::new();
    let feed = Builder::one_to_many(1).capacity(64).open_path::<u128>(&place.path).unwrap();
    let (mut sender, lossy) = (feed.sender().unwrap(), feed.lossy_receiver().unwrap());
    for number in 0..10 {
        sender.send(&number).unwrap();
    }
    assert_eq!((sender.backlog().unwrap().messages, lossy.backlog().unwrap().messages), (0, 2));
    let end = inspect_path(&place.path).unwrap().ends.remove(1);
    assert_eq!((end.role, end.missed, end.holds_back), (Role::LossyReceiver, 8, false));
}

#[test]
fn a_channel_that_is_running_is_never_taken_for_damaged() {
    let place = Place::new();
    let channel = Builder::one_to_one().capacity(1024).open_path::<[u8]>(&place.path).unwrap();
    let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
    let sending = thread::spawn(move || {
        for number in 0..20_000 {
            sender.send(&[0xff; 99][..number % 100]).unwrap();
        }
    });
    let receiving = thread::spawn(move || while receiver.recv_timeout(PATIENCE).is_ok() {});
    while !receiving.is_finished() {
        let backlog = inspect_path(&place.path).unwrap().backlog;
        assert!(backlog.messages <= 64 && backlog.bytes < 1024, "{backlog:?}");
    }
    sending.join().unwrap();
}

#[test]
fn a_service_shows_its_two_types_and_its_unanswered_requests() {
    let place = Place::new();
    assert!(matches!(inspect_path(&place.path), Err(Error::NotFound(_))));
    let service = service::Builder::new(2).open_path::<u32, [u8]>(&place.path).unwrap();
    let (server, mut client) = (service.server().unwrap(), service.client().unwrap());
    client.call_timeout(&1, Duration::ZERO).unwrap_err();
    let status = inspect_path(&place.path).unwrap();
    assert_eq!(server.backlog().unwrap(), status.backlog);
    assert_eq!(status.shape, Shape::RequestReply { clients: 2 });
    assert_eq!((status.message_type.size, status.reply_type.unwrap().size), (Some(4), None));
    let ends = status.ends.iter().map(|end| (end.role, end.backlog.messages));
    assert_eq!(Vec::from_iter(ends), [(Role::Server, 1), (Role::Client, 1)]);
    assert!(matches!(Tail::open_path(&place.path, None), Err(Error::WrongShape { .. })));
}

#[test]
fn a_tail_reads_any_type_one_message_at_a_time_and_holds_nobody_back() {
    let place = Place::new();
    let channel = Builder::one_to_many(1).capacity(64).open_path::<[u8; 3]>(&place.path).unwrap();
    let (mut sender, mut tail) =
        (channel.sender().unwrap(), Tail::open_path(&place.path, None).unwrap());
    assert_eq!(tail.message_type().size, Some(3));
    for _ in 0..10 {
        let mut slot = sender.try_reserve(5).unwrap();
        slot.copy_from_slice(&[0, 1, 2, 3, 4].map(|number| [number; 3]));
        slot.publish();
    }
    for number in 0..10 {
        assert_eq!(*tail.recv_timeout(PATIENCE).unwrap(), [number % 5; 3]);
    }
    assert_eq!(tail.recv_timeout(PATIENCE).unwrap_err(), RecvError::Lagged { missed: 40 });
}
