//! What both sides of the seam promise. `cargo test` runs these on the operating system, and
//! `cargo sim-test` on the simulated one.

use std::io::{ErrorKind, IoSlice};
use std::sync::Arc;
use std::time::Duration;

use klamm_runtime::fs::{Disk, Entry};
use klamm_runtime::net::{TcpListener, TcpStream};
use klamm_runtime::sync::{Latch, Watch};
use klamm_runtime::task::{self, Executor, Pool};
use klamm_runtime::time::{self, Elapsed, Instant};
use klamm_runtime::{block_on, random};

const MOMENT: Duration = Duration::from_millis(20);

async fn scratch_disk() -> (Disk, tempfile::TempDir) {
    let (disk, directory) = (Disk::new(Pool::start("io", 2).unwrap()), tempfile::tempdir().unwrap());
    disk.create_dir_all(directory.path()).await.unwrap();
    (disk, directory)
}

async fn connected_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("localhost", 0).await.unwrap();
    let client = TcpStream::connect("localhost", listener.local_addr().port()).await.unwrap();
    (client, listener.accept().await.unwrap())
}

async fn read_to_end(stream: &TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    while stream.read_buf(&mut bytes).await.unwrap() > 0 {}
    bytes
}

#[test]
fn a_timeout_may_be_any_length() {
    block_on(async {
        assert_eq!(time::timeout(Duration::MAX, time::sleep(MOMENT)).await, Ok(()));
        assert_eq!(time::timeout(MOMENT, time::sleep_until(Instant::NEVER)).await, Err(Elapsed));
        assert_eq!(time::timeout(Duration::ZERO, async { 7 }).await, Ok(7));
        let deadline = time::instant() + MOMENT;
        time::sleep_until(deadline).await;
        assert!(time::instant() >= deadline);
    });
}

#[test]
fn dropping_a_task_cancels_it_and_detaching_does_not() {
    block_on(async {
        let (cancelled, detached) = (Latch::new(), Latch::new());
        let set = |latch: &Latch| {
            let latch = latch.clone();
            task::spawn(async move { latch.set() })
        };
        drop(set(&cancelled));
        set(&detached).detach();
        detached.wait().await;
        time::sleep(MOMENT).await;
        assert!(!cancelled.is_set());
    });
}

#[test]
fn a_stopped_executor_has_dropped_its_tasks_and_their_children() {
    block_on(async {
        let (executor, resource) = (Executor::start("net-0").unwrap(), Arc::new(()));
        let held = Arc::clone(&resource);
        let child = async move {
            let _held = held;
            std::future::pending::<()>().await;
        };
        executor.spawn(async move { task::spawn(child).detach() }).await;
        assert_eq!(Arc::strong_count(&resource), 2);
        executor.stop().await;
        assert_eq!(Arc::strong_count(&resource), 1);
    });
}

#[test]
fn a_driven_future_can_use_timers_and_its_own_pool_of_one() {
    block_on(async {
        let pool = Pool::start("io", 1).unwrap();
        let same_pool = pool.clone();
        let driven = pool.drive(async move {
            time::sleep(MOMENT).await;
            same_pool.run(|| 7).await
        });
        assert_eq!(driven.await, 7);
    });
}

#[test]
fn a_watch_wakes_every_waiter_with_a_value_it_wants() {
    block_on(async {
        let watch = Watch::new(0);
        let first = watch.get();
        let waiters = [1, 3].map(|least| {
            let watch = watch.clone();
            task::spawn(async move { (least, *watch.wait_for(|&value| value >= least).await) })
        });
        assert!(time::timeout(MOMENT, watch.changed_since(&first)).await.is_err());
        for value in 1..=3 {
            watch.set(value);
            task::yield_now().await;
        }
        for waiter in waiters {
            let (least, seen) = waiter.await;
            assert!(seen >= least);
        }
        assert_eq!(*watch.changed_since(&first).await, 3);
    });
}

#[test]
fn random_numbers_cover_their_range_and_no_more() {
    block_on(async {
        let seen: std::collections::BTreeSet<_> = (0..500).map(|_| random::below(3)).collect();
        assert_eq!(seen, [0, 1, 2].into());
        assert_eq!(random::below(0), 0);
    });
}

#[test]
fn a_file_reads_back_what_was_written_at_each_position() {
    block_on(async {
        let (disk, directory) = scratch_disk().await;
        let file = disk.create(&directory.path().join("log")).await.unwrap();
        file.write_at(0, &[b"head", b"body"]).await.unwrap();
        file.write_at(8, &[b"", b"a", b"b"]).await.unwrap();
        file.sync().await.unwrap();
        assert_eq!(file.read_at(4, 100).await.unwrap(), &b"bodyab"[..]);
        assert_eq!(file.read_at(4, usize::MAX).await.unwrap(), &b"bodyab"[..]);
        assert_eq!(file.read_exact_at(4, 7).await.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        file.truncate(3).await.unwrap();
        assert_eq!(file.len().await.unwrap(), 3);
        assert_eq!(disk.read(file.path()).await.unwrap(), &b"hea"[..]);
        assert_eq!(disk.create(file.path()).await.unwrap().len().await.unwrap(), 0);
    });
}

#[test]
fn an_open_file_outlives_its_name() {
    block_on(async {
        let (disk, directory) = scratch_disk().await;
        let [old, new] = ["old", "new"].map(|name| directory.path().join(name));
        disk.create_dir_all(&old).await.unwrap();
        let file = disk.create(&old.join("log")).await.unwrap();
        file.write_at(0, &[b"kept"]).await.unwrap();
        disk.rename(&old, &new).await.unwrap();
        assert_eq!(disk.list(directory.path()).await.unwrap(), [Entry { name: "new".into(), is_dir: true }]);
        assert_eq!(disk.metadata(&new.join("log")).await.unwrap().len, 4);

        disk.remove_dir_all(&new).await.unwrap();
        let error = disk.open(&new.join("log")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        assert!(error.to_string().contains("new/log"), "{error}");
        assert_eq!(file.read_at(0, 4).await.unwrap(), &b"kept"[..]);
    });
}

#[test]
fn a_lock_excludes_others_until_it_is_dropped() {
    block_on(async {
        let (disk, directory) = scratch_disk().await;
        let path = directory.path().join(".lock");
        let lock = disk.try_lock(&path).await.unwrap().expect("nobody holds it");
        // Twice, as a failed attempt closes a descriptor, which would end a per-process lock.
        assert!(disk.try_lock(&path).await.unwrap().is_none());
        assert!(disk.try_lock(&path).await.unwrap().is_none());
        drop(lock);
        assert!(disk.try_lock(&path).await.unwrap().is_some());
    });
}

#[test]
fn a_port_takes_one_listener_and_refuses_without_any() {
    block_on(async {
        let listener = TcpListener::bind("127.0.0.1", 0).await.unwrap();
        let port = listener.local_addr().port();
        assert_eq!(TcpListener::bind("127.0.0.1", port).await.err().unwrap().kind(), ErrorKind::AddrInUse);
        drop(listener);
        let refusal = TcpStream::connect("127.0.0.1", port).await.err().unwrap();
        assert_eq!(refusal.kind(), ErrorKind::ConnectionRefused);
    });
}

#[test]
fn a_stream_is_served_by_another_executor_after_its_acceptor_has_stopped() {
    block_on(async {
        let [acceptor, server] = ["acceptor", "net-0"].map(|name| Executor::start(name).unwrap());
        let (client, accepted) = acceptor.spawn(connected_pair()).await;
        acceptor.stop().await;
        assert_eq!(accepted.peer_addr(), client.local_addr());
        let served = server.spawn(async move { read_to_end(&accepted).await });
        client.write_all(b"hello").await.unwrap();
        drop(client);
        assert_eq!(served.await, b"hello");
    });
}

#[test]
fn a_writer_waits_for_a_reader_that_is_behind() {
    block_on(async {
        let (writer, reader) = connected_pair().await;
        let (block, mut written) = (vec![7; 1 << 16], 0);
        while time::timeout(MOMENT, writer.writable()).await.is_ok() {
            written += writer.try_write_vectored(&[IoSlice::new(&block)]).unwrap_or(0);
            assert!(written < 256 << 20, "nothing pushes back");
        }
        let received = task::spawn(async move { read_to_end(&reader).await.len() });
        writer.write_all(&block).await.unwrap();
        drop(writer);
        assert_eq!(received.await, written + block.len());
    });
}

#[test]
fn a_file_range_follows_its_header_and_stops_at_the_end_of_the_file() {
    block_on(async {
        let (disk, directory) = scratch_disk().await;
        let mut contents = vec![0; 3 << 20];
        random::fill(&mut contents);
        let file = disk.create(&directory.path().join("log")).await.unwrap();
        file.write_at(0, &[&contents]).await.unwrap();
        let (sender, receiver) = connected_pair().await;
        let received = task::spawn(async move { read_to_end(&receiver).await });

        sender.writable().await.unwrap();
        assert_eq!(sender.try_write_before_file(&[IoSlice::new(b"size")]).unwrap(), 4);
        let mut position = 10;
        file.warm(position, contents.len()).await.unwrap();
        loop {
            sender.writable().await.unwrap();
            match sender.try_send_file(&file, position, contents.len()) {
                Ok(0) => break,
                Ok(sent) => position += sent as u64,
                Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
            }
        }
        drop(sender);
        assert!(received.await == [b"size", &contents[10..]].concat());
    });
}

#[test]
fn a_pool_runs_as_many_jobs_at_once_as_its_latest_size() {
    use std::sync::atomic::{AtomicUsize, Ordering};

    block_on(async {
        let pool = Pool::start("io", 1).unwrap();
        for size in [4, 2] {
            pool.resize(size).unwrap();
            let (started, release) = (Arc::new(AtomicUsize::new(0)), Latch::new());
            let jobs = Vec::from_iter((0..=size).map(|_| {
                let (pool, started, release) = (pool.clone(), Arc::clone(&started), release.clone());
                let job = async move {
                    started.fetch_add(1, Ordering::Relaxed);
                    release.wait().await;
                };
                task::spawn(async move { pool.drive(job).await })
            }));
            while started.load(Ordering::Relaxed) < size {
                time::sleep(MOMENT).await;
            }
            time::sleep(MOMENT).await;
            assert_eq!(started.load(Ordering::Relaxed), size);
            release.set();
            for job in jobs {
                job.await;
            }
        }
    });
}
