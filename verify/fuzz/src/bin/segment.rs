//! A shared segment that is damaged between its parties' steps.
//!
//! The input is a script that starts from a sound segment of each kind, so it needs no seed.

#![no_main]

use std::{
    fs::File,
    io::IoSliceMut,
    os::{
        fd::{AsRawFd, FromRawFd, RawFd},
        unix::{fs::FileExt, net::UnixStream},
    },
    time::Duration,
};

use eyewall_fuzz::within;
use eyewall_ring::lane;
use eyewall_shm::{Builder, LaneSpec, Mesh, Payload, Wait, service};
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

const CAPACITY: usize = 256;
/// The least that gives a broadcast of bytes an arena.
const ARENA_CAPACITY: usize = 4096;
/// The offsets of the header and of its extension. Each ends with its checksum.
const HEADERS: [u64; 2] = [0, 384];
const CHECKSUM: usize = 248;

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable)]
#[repr(C, align(32))]
struct Wide([u8; 32]);

/// Writes over some bytes. Damage to the header comes with a checksum to match, or it would all end
/// in the same refusal.
fn damage(file: &File, script: &mut Unstructured<'_>) -> Result<()> {
    let (place, size): (u16, u8) = script.arbitrary()?;
    // Most of a segment is padding, so half of the time it aims at the start of a line.
    let offset = u64::from(place) * [1, 128][usize::from(size / 128)];
    let len = file.metadata().unwrap().len();
    let (offset, bytes) = (offset % len, script.bytes(1 + usize::from(size % 8))?);
    file.write_all_at(&bytes[..bytes.len().min((len - offset) as usize)], offset).unwrap();
    let is_hit = |&start: &u64| (start..start + CHECKSUM as u64).contains(&offset);
    if let Some(start) = HEADERS.into_iter().find(is_hit) {
        let mut header = [0; CHECKSUM];
        file.read_exact_at(&mut header, start).unwrap();
        let step = |sum: u64, byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let sum = header.into_iter().fold(0xcbf2_9ce4_8422_2325, step);
        file.write_all_at(&sum.to_ne_bytes(), start + CHECKSUM as u64).unwrap();
    }
    Ok(())
}

fn channel<T: Payload + ?Sized>(
    builder: Builder,
    capacity: usize,
    script: &mut Unstructured<'_>,
) -> Result<()> {
    let builder = builder.wait(Wait::Spin);
    let mut channel = builder.clone().capacity(capacity).anonymous::<T>().unwrap();
    let file = File::from(channel.descriptor().unwrap());
    let (mut senders, mut receivers) = ([None, None], [None, None]);
    while !script.is_empty() {
        let action: u8 = script.arbitrary()?;
        let (which, flag) = (usize::from(action / 16 % 2), action / 32 % 2 == 1);
        let (sender, receiver) = (&mut senders[which], &mut receivers[which]);
        match action % 16 {
            0..4 => damage(&file, script)?,
            4 => channel = builder.adopt(file.try_clone().unwrap().into()).unwrap_or(channel),
            5 => *sender = None,
            6 => *receiver = None,
            7..12 => {
                *sender = sender.take().or_else(|| channel.sender().ok());
                let Some(sender) = sender else { continue };
                let len = usize::from(script.arbitrary::<u16>()?) % (sender.max_len() + 2);
                if let Ok(mut slot) = sender.try_reserve(len) {
                    assert_eq!(slot.len(), len);
                    slot.as_mut_bytes().fill(action);
                    if flag { slot.commit() } else { slot.publish() }
                } else {
                    let _ = sender.drain_timeout(Duration::ZERO);
                    let _ = sender.backlog();
                }
            }
            _ => {
                let claim = || if flag { channel.lossy_receiver() } else { channel.receiver() };
                *receiver = receiver.take().or_else(|| claim().ok());
                let Some(receiver) = receiver else { continue };
                if action / 64 == 1 {
                    if let Ok(latest) = receiver.try_recv_latest() {
                        let bytes = (*latest).as_bytes();
                        assert!(bytes.as_ptr().addr().is_multiple_of(align_of_val(&*latest)));
                        assert!(bytes.to_vec().len() as u64 <= file.metadata().unwrap().len());
                    }
                    continue;
                }
                let received = match action / 64 {
                    0 => receiver.recv_timeout(Duration::ZERO),
                    _ => receiver.try_recv(),
                };
                if let Ok(message) = received {
                    let bytes = (*message).as_bytes();
                    assert!(bytes.as_ptr().addr().is_multiple_of(align_of_val(&*message)));
                    assert!(bytes.to_vec().len() as u64 <= file.metadata().unwrap().len());
                    if action / 64 == 3 {
                        message.keep();
                    }
                }
            }
        }
    }
    Ok(())
}

fn service(script: &mut Unstructured<'_>) -> Result<()> {
    let builder = service::Builder::new(2).wait(Wait::Sleep);
    let mut service = builder.clone().capacity(CAPACITY).anonymous::<[u8], Wide>().unwrap();
    let file = File::from(service.descriptor().unwrap());
    let (mut server, mut clients) = (None, [None, None]);
    while !script.is_empty() {
        let action: u8 = script.arbitrary()?;
        let client = &mut clients[usize::from(action / 16 % 2)];
        match action % 16 {
            0..4 => damage(&file, script)?,
            4 => service = builder.adopt(file.try_clone().unwrap().into()).unwrap_or(service),
            5 => server = None,
            6 => *client = None,
            7..12 => {
                *client = client.take().or_else(|| service.client().ok());
                let Some(client) = client else { continue };
                let request = vec![action; script.arbitrary::<u8>()?.into()];
                if let Ok(reply) = client.call_timeout(&request, Duration::ZERO) {
                    assert!(std::ptr::from_ref::<Wide>(&reply).is_aligned());
                }
            }
            _ => {
                server = server.take().or_else(|| service.server().ok());
                let Some(Ok(request)) = server.as_mut().map(|it| it.try_recv()) else { continue };
                assert!(request.to_vec().len() as u64 <= file.metadata().unwrap().len());
                if action & 32 == 0 {
                    let _ = request.reply(&Wide([action; 32]));
                }
            }
        }
    }
    Ok(())
}

fn file_of(mesh: &Mesh, (here, there): &(UnixStream, UnixStream)) -> File {
    mesh.share_over(here).unwrap();
    let (mut byte, mut space) = ([0], nix::cmsg_space!(RawFd));
    let mut buffers = [IoSliceMut::new(&mut byte)];
    let message =
        recvmsg::<()>(there.as_raw_fd(), &mut buffers, Some(&mut space), MsgFlags::empty());
    let Some(ControlMessageOwned::ScmRights(rights)) = message.unwrap().cmsgs().unwrap().next()
    else {
        panic!("a mesh comes as a descriptor");
    };
    // SAFETY: the kernel has just installed the descriptor, and nothing else owns it.
    unsafe { File::from_raw_fd(rights[0]) }
}

fn mesh(script: &mut Unstructured<'_>) -> Result<()> {
    let mut mesh =
        Mesh::create(2, &[LaneSpec::new(CAPACITY, 0, 1), LaneSpec::new(128, 1, 0)]).unwrap();
    let sockets = UnixStream::pair().unwrap();
    let (file, settings) = (file_of(&mesh, &sockets), lane::Builder::new(CAPACITY).keep_open(true));
    let (mut writers, mut readers) = ([None, None], [None, None]);
    while !script.is_empty() {
        let action: u8 = script.arbitrary()?;
        let lane = usize::from(action / 16 % 2);
        match action % 16 {
            0..4 => damage(&file, script)?,
            4 => {
                mesh.share_over(&sockets.0).unwrap();
                mesh = Mesh::adopt_from(&sockets.1).unwrap_or(mesh);
            }
            5 => writers[lane] = None,
            6 => readers[lane] = None,
            7..12 => {
                writers[lane] = writers[lane].take().or_else(|| mesh.writer(lane, &settings).ok());
                let Some(writer) = &mut writers[lane] else { continue };
                // A message that is borrowed from one lane must not change as the other is written.
                let held =
                    readers[1 - lane].as_mut().and_then(|it: &mut lane::Reader| it.try_recv().ok());
                let before = held.as_deref().map(<[u8]>::to_vec);
                let _ = writer.try_send(&vec![action; script.arbitrary::<u8>()?.into()]);
                assert_eq!(held.as_deref(), before.as_deref());
                held.into_iter().for_each(lane::Message::keep);
            }
            _ => {
                readers[lane] = readers[lane].take().or_else(|| mesh.reader(lane, &settings).ok());
                if let Some(Ok(message)) = readers[lane].as_mut().map(lane::Reader::try_recv) {
                    assert!(message.to_vec().len() as u64 <= file.metadata().unwrap().len());
                }
            }
        }
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [kind, script @ ..] = input else { return };
    let script = &mut Unstructured::new(script);
    let builder = [Builder::many_to_one, Builder::one_to_many][usize::from(kind / 8 % 2)](2);
    let builder = builder.layout_version(1 + u32::from(kind / 16 % 2));
    let broadcast = Builder::one_to_many(2);
    let _ = within(256 << 10, || match kind % 8 {
        0 => channel::<[u8]>(builder, CAPACITY, script),
        1 => channel::<u32>(builder, CAPACITY, script),
        2 => channel::<Wide>(builder, CAPACITY, script),
        3 => mesh(script),
        4 => channel::<[u8]>(broadcast, ARENA_CAPACITY, script),
        // These lanes have pages that are reserved and given back as they are used.
        5 => channel::<[u8]>(broadcast, 4 * ARENA_CAPACITY, script),
        6 => channel::<[Wide; 40]>(broadcast, 2 * ARENA_CAPACITY, script),
        _ => service(script),
    });
});
