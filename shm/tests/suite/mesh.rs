//! Meshes.

use std::{
    fs,
    io::{Read, Write},
    os::unix::net::UnixStream,
    pin::pin,
    sync::{Arc, mpsc},
    task::{Context, Wake, Waker},
};

use eyewall_ring::lane::{self, RecvError};
use eyewall_shm::{Error, LaneSpec, Mesh};

use crate::child::{Child, PATIENCE, in_child};

fn settings() -> lane::Builder {
    lane::Builder::new(0)
}

#[test]
fn a_successor_resumes_both_ends_of_a_dead_party() {
    in_child(|_, link| {
        let mesh = Mesh::adopt_from(&link.0).unwrap();
        let mut writer = mesh.writer(0, &settings()).unwrap();
        let mut reader = mesh.reader(1, &settings()).unwrap();
        drop(mesh);
        writer.reserve(1).unwrap().commit();
        assert_eq!(*reader.recv().unwrap(), *b"released");
        let _unfinished = (writer.reserve(2).unwrap(), reader.recv().unwrap());
        link.pause();
    });
    let mesh = Mesh::create(2, &[LaneSpec::new(256, 1, 0), LaneSpec::new(256, 0, 1)]).unwrap();
    let mut reader = mesh.reader(0, &settings()).unwrap();
    let mut writer = mesh.writer(1, &settings()).unwrap();
    let mut child = Child::spawn("");
    mesh.share_over(&child.link.0).unwrap();
    writer.send(b"released").unwrap();
    writer.send(b"held").unwrap();
    child.link.hear();
    assert!(matches!(mesh.writer(0, &settings()), Err(Error::Taken { end: "writer", .. })));
    assert!(matches!(mesh.reader(1, &settings()), Err(Error::Taken { end: "reader", .. })));

    child.kill();
    assert_eq!(reader.recv_timeout(PATIENCE).unwrap().len(), 1);
    assert_eq!(reader.try_recv().unwrap_err(), RecvError::Empty);
    mesh.writer(0, &settings()).unwrap().send(b"successor").unwrap();
    assert_eq!(*reader.try_recv().unwrap(), *b"successor");
    assert_eq!(*mesh.reader(1, &settings()).unwrap().try_recv().unwrap(), *b"held");
}

#[test]
fn parties_in_one_process_exclude_each_other_and_take_one_byte_of_the_stream() {
    let (mut here, mut there) = UnixStream::pair().unwrap();
    let first = Mesh::create(1, &[LaneSpec::new(64, 0, 0)]).unwrap();
    first.share_over(&here).unwrap();
    here.write_all(b"ab").unwrap();
    drop(here);
    let second = Mesh::adopt_from(&there).unwrap();
    let writer = first.writer(0, &settings()).unwrap();
    assert!(matches!(first.writer(0, &settings()), Err(Error::Taken { .. })));
    assert!(matches!(second.writer(0, &settings()), Err(Error::Taken { .. })));
    drop(writer);
    second.writer(0, &settings()).unwrap();

    let mut next = [0];
    there.read_exact(&mut next).unwrap();
    assert_eq!(next, *b"a");
    assert!(Mesh::adopt_from(&there).unwrap_err().to_string().contains("came without one"));
    assert!(Mesh::adopt_from(&there).unwrap_err().to_string().contains("has closed"));
}

#[test]
fn what_a_mesh_cannot_hold_is_refused() {
    let lane = LaneSpec::new(64, 0, 0);
    assert!(matches!(Mesh::create(0, &[lane]), Err(Error::OutOfRange { .. })));
    assert!(matches!(Mesh::create(65_537, &[]), Err(Error::OutOfRange { .. })));
    assert!(matches!(Mesh::create(1, &vec![lane; 1_048_577]), Err(Error::OutOfRange { .. })));
    assert!(matches!(Mesh::create(1, &[LaneSpec::new(100, 0, 0)]), Err(Error::Capacity(_))));
    let petabyte = vec![LaneSpec::new(1 << 30, 0, 0); 1 << 20];
    assert!(matches!(Mesh::create(1, &petabyte), Err(Error::NoSpace { .. })));

    let mesh = Mesh::create(65_536, &[LaneSpec::new(64, 65_535, 0)]).unwrap();
    mesh.writer(0, &settings()).unwrap();
    assert!(matches!(mesh.reader(1, &settings()), Err(Error::OutOfRange { .. })));
    assert!(matches!(mesh.doorbell(65_536), Err(Error::OutOfRange { .. })));
}

#[test]
fn lanes_cost_no_descriptor_and_no_resident_memory_until_used() {
    in_child(|_, _| {
        let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
        let before = descriptors();
        let mesh = Mesh::create(2, &vec![LaneSpec::new(64, 0, 1); 100_000]).unwrap();
        let _ends: Vec<_> = (0..2000).map(|n| mesh.writer(n, &settings()).unwrap()).collect();
        assert_eq!(descriptors(), before + 1);
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let resident = status.lines().find_map(|line| line.strip_prefix("RssShmem:")).unwrap();
        let kibibytes: usize = resident.split_whitespace().next().unwrap().parse().unwrap();
        assert!(kibibytes < 8 << 10, "{kibibytes} KiB of a 90 MB mesh are resident");
    });
    Child::spawn("").finish();
}

#[test]
fn a_future_on_a_mesh_is_not_left_asleep_by_another_party() {
    struct Log(mpsc::Sender<()>);

    impl Wake for Log {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }

    let (here, there) = UnixStream::pair().unwrap();
    let mesh = Mesh::create(2, &[LaneSpec::new(64, 0, 1)]).unwrap();
    mesh.share_over(&here).unwrap();
    let mut writer = Mesh::adopt_from(&there).unwrap().writer(0, &settings()).unwrap();
    let mut reader = mesh.reader(0, &settings()).unwrap();
    let (log, woken) = mpsc::channel();
    let waker = Waker::from(Arc::new(Log(log)));
    let mut future = pin!(reader.recv_async());
    assert!(future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    writer.send(b"hello").unwrap();
    woken.recv_timeout(PATIENCE).unwrap();
    assert_eq!(*pollster::block_on(future).unwrap(), *b"hello");
}
