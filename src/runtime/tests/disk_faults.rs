//! A simulated disk that fails to read, drops pages, blocks a thread, or lets a byte rot.

#![cfg(madsim)]

use std::path::Path;
use std::time::Duration;

use klamm_runtime::fs::Disk;
use klamm_runtime::sim::{self, DiskCalls, Host};
use klamm_runtime::task::{Executor, Pool};
use klamm_runtime::time;

const SECOND: Duration = Duration::from_secs(1);
const LOG: &str = "/log";

/// What a power loss leaves of "old" and "new", when the first sync of "new" has failed and the second has not.
async fn after_a_dropped_write_back() -> Vec<u8> {
    let host = Host::add("node");
    let program = host.start(async move {
        let file = Disk::inline().create(Path::new(LOG)).await.unwrap();
        Disk::inline().sync_dir(Path::new("/")).await.unwrap();
        file.write_at(0, &[b"old"]).await.unwrap();
        file.sync().await.unwrap();
        file.write_at(3, &[b"new"]).await.unwrap();
        host.fail_disk(DiskCalls::WriteBacks, 1);
        file.sync().await.unwrap_err();
        file.sync().await.unwrap();
        assert_eq!(file.read_at(0, 9).await.unwrap(), "oldnew");
    });
    program.ended().await;
    host.lose_power();
    host.inspect(Path::new(LOG)).unwrap().bytes.to_vec()
}

#[test]
fn pages_that_a_failed_sync_dropped_are_saved_only_because_they_are_written_again() {
    assert_eq!(sim::run(0, after_a_dropped_write_back()), b"oldnew");
    klamm_hooks::mutate("failed-sync-forgotten");
    assert_eq!(sim::run(0, after_a_dropped_write_back()), b"old\0\0\0");
}

#[test]
fn a_read_fails_as_told_and_a_rotten_byte_shows_only_to_programs() {
    sim::run(0, async {
        let (host, path) = (Host::CLIENTS, Path::new(LOG));
        let file = Disk::inline().create(path).await.unwrap();
        file.write_at(0, &[b"abc"]).await.unwrap();
        host.fail_disk(DiskCalls::Reads, 2);
        file.sync().await.unwrap();
        assert!(file.read_at(0, 3).await.is_err() && file.warm(0, 3).await.is_err());

        host.set_rot(path, Some((1, 0x20)));
        assert_eq!(file.read_at(0, 3).await.unwrap(), "aBc");
        assert_eq!(host.inspect(path).unwrap().bytes, "abc");
        file.truncate(1).await.unwrap();
        assert!(!host.is_rotten(path));
    });
}

#[test]
fn a_stalled_write_blocks_its_thread_and_no_other_and_the_next_one_goes_to_the_pool() {
    sim::run(0, async {
        let file = Disk::new(Pool::start("io", 1).unwrap()).create(Path::new(LOG)).await.unwrap();
        let [own, other] = ["own", "other"].map(|name| Executor::start(name).unwrap());
        let wake_up = async || {
            time::sleep(SECOND).await;
            sim::elapsed().as_secs()
        };
        let sleepers = [own.spawn(wake_up()), other.spawn(wake_up())];
        Host::CLIENTS.stall_writes(5 * SECOND);
        let writer = own.spawn(async move {
            time::sleep(SECOND / 2).await;
            file.write_at(0, &[b"a"]).await.unwrap();
            Host::CLIENTS.stall_writes(5 * SECOND);
            file.write_at(1, &[b"b"]).await.unwrap();
            sim::elapsed().as_secs()
        });
        let [beside, apart] = sleepers;
        assert_eq!([apart.await, beside.await, writer.await], [1, 5, 5]);
    });
}
