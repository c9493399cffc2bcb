//! The simulated hardware can do each harm that it should, and none that it should not.

#![cfg(madsim)]

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use klamm_runtime::fs::Disk;
use klamm_runtime::net::{TcpListener, TcpStream};
use klamm_runtime::sim::{self, Blockage, Conditions, Delay, DiskCalls, Host, Obstacle, Process, Route};
use klamm_runtime::sync::{Watch, oneshot};
use klamm_runtime::task::{self, Pool};
use klamm_runtime::{random, time};

const SECOND: Duration = Duration::from_secs(1);
const AWKWARD: Conditions = Conditions {
    network: Delay { usual_max_ms: 3, rare_max_ms: 200, rare_one_in: 10 },
    disk: Delay { usual_max_ms: 2, rare_max_ms: 50, rare_one_in: 10 },
    socket_buffer: 64,
    short_io_one_in: 2,
    cold_read_one_in: 2,
    open_file_limit: 256,
    loses_all_unsynced: false,
};

fn over_seeds<T: Ord, F: Future<Output = T>>(story: impl Fn() -> F) -> BTreeSet<T> {
    (0..300).map(|seed| sim::run(seed, story())).collect()
}

fn contents(host: Host, path: &str) -> Option<Vec<u8>> {
    host.inspect(Path::new(path)).map(|file| file.bytes.to_vec())
}

/// Leaves a durable file of 100 ones, with 100 twos after them in the cache.
async fn half_synced_log() -> Host {
    let host = Host::add("node");
    let program = host.start(async {
        let disk = Disk::inline();
        let file = disk.create(Path::new("/log")).await.unwrap();
        file.write_at(0, &[&[1; 100]]).await.unwrap();
        file.sync().await.unwrap();
        disk.sync_dir(Path::new("/")).await.unwrap();
        file.write_at(100, &[&[2; 100]]).await.unwrap();
    });
    program.ended().await;
    host
}

fn echo_server(host: Host) -> Process {
    host.start(async {
        let listener = TcpListener::bind("", 9092).await.unwrap();
        let (stream, mut bytes) = (listener.accept().await.unwrap(), Vec::new());
        while stream.read_buf(&mut bytes).await.is_ok_and(|read| read > 0) {
            let _ = stream.write_all(&std::mem::take(&mut bytes)).await;
        }
    })
}

async fn connected_to_echo() -> (Host, Process, TcpStream) {
    let host = Host::add("node");
    let server = echo_server(host);
    time::sleep(SECOND).await;
    (host, server, TcpStream::connect("node", 9092).await.unwrap())
}

#[test]
fn the_page_cache_survives_the_end_of_a_process_but_is_still_not_durable() {
    sim::run(0, async {
        let (host, path) = (half_synced_log().await, Path::new("/log"));
        let file = host.inspect(path).unwrap();
        assert_eq!((file.bytes.len(), file.synced_len, host.is_name_durable(path)), (200, 100, true));
    });
}

#[test]
fn a_power_loss_spares_synced_bytes_and_may_do_anything_to_the_rest() {
    let outcomes = over_seeds(|| async {
        let host = half_synced_log().await;
        host.lose_power();
        let log = contents(host, "/log").unwrap();
        assert_eq!(log[..100], [1; 100]);
        match &log[100..] {
            [] => "lost",
            tail if tail == [2; 100] => "kept",
            tail if tail.iter().all(|&byte| byte == 2) => "torn",
            tail if tail.windows(2).any(|pair| pair == [0, 2]) => "saved out of order",
            _ => "zeroed",
        }
    });
    assert_eq!(outcomes, ["lost", "kept", "torn", "saved out of order", "zeroed"].into());
}

#[test]
fn a_power_loss_can_be_made_to_spare_nothing_else() {
    let lengths = over_seeds(|| async {
        sim::set_conditions(Conditions { loses_all_unsynced: true, ..Conditions::default() });
        let host = half_synced_log().await;
        host.lose_power();
        contents(host, "/log").unwrap().len()
    });
    assert_eq!(lengths, [100].into());
}

#[test]
fn a_replaced_file_is_whole_only_with_a_sync_and_durable_only_with_its_directory() {
    let replace = |sync_file: bool, sync_dir: bool| {
        over_seeds(move || async move {
            let host = half_synced_log().await;
            host.write_back();
            let program = host.start(async move {
                let disk = Disk::inline();
                let file = disk.create(Path::new("/log.tmp")).await.unwrap();
                file.write_at(0, &[b"new"]).await.unwrap();
                if sync_file {
                    file.sync().await.unwrap();
                }
                disk.rename(Path::new("/log.tmp"), Path::new("/log")).await.unwrap();
                if sync_dir {
                    disk.sync_dir(Path::new("/")).await.unwrap();
                }
            });
            program.ended().await;
            host.lose_power();
            match contents(host, "/log").unwrap() {
                log if log == b"new" => "new",
                log if log.len() == 200 => "old",
                _ => "broken",
            }
        })
    };
    assert_eq!(replace(true, true), ["new"].into());
    assert_eq!(replace(true, false), ["new", "old"].into());
    assert_eq!(replace(false, true), ["new", "broken"].into());
}

#[test]
fn a_kill_can_tear_a_write_and_nothing_happens_after_it() {
    let lengths = over_seeds(|| async {
        let host = Host::add("node");
        let program = host.start(async {
            let file = Disk::inline().create(Path::new("/log")).await.unwrap();
            file.write_at(0, &[b"abc"]).await.unwrap();
            file.write_at(3, &[b"def"]).await.unwrap();
        });
        program.kill_in_next_write();
        program.ended().await;
        contents(host, "/log").unwrap().len()
    });
    assert_eq!(lengths, [0, 1, 2, 3].into());
}

#[test]
fn a_dead_process_cannot_release_the_lock_of_its_successor() {
    let outcomes = over_seeds(|| async {
        let host = Host::add("node");
        let lock = || {
            let (locked, outcome) = oneshot::channel();
            let program = host.start(async {
                let lock = Disk::inline().try_lock(Path::new("/.lock")).await.unwrap();
                locked.send(lock.is_some()).unwrap();
                std::future::pending::<()>().await;
            });
            async move { (program, outcome.await.unwrap()) }
        };
        let (first, first_locked) = lock().await;
        first.kill();
        let (_, second_locked) = lock().await;
        time::sleep(SECOND).await;
        (first_locked, second_locked, lock().await.1)
    });
    assert_eq!(outcomes, [(true, true, false)].into());
}

#[test]
fn a_killed_process_closes_and_refuses() {
    sim::run(0, async {
        let (_, server, stream) = connected_to_echo().await;
        server.kill();
        assert_eq!(stream.read_buf(&mut Vec::new()).await.unwrap(), 0);
        assert_eq!(
            TcpStream::connect("node", 9092).await.err().unwrap().kind(),
            ErrorKind::ConnectionRefused
        );
    });
}

#[test]
fn a_host_without_power_is_silent_until_it_returns() {
    sim::run(0, async {
        let (host, _, stream) = connected_to_echo().await;
        host.lose_power();
        stream.write_all(b"anyone?").await.unwrap();
        assert!(time::timeout(60 * SECOND, stream.read_buf(&mut Vec::new())).await.is_err());
        assert!(time::timeout(60 * SECOND, TcpStream::connect("node", 9092)).await.is_err());
        host.power_on();
        assert_eq!(stream.read_buf(&mut Vec::new()).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_reset_delivers_some_prefix_and_then_an_error() {
    let lengths = over_seeds(|| async {
        let (host, _, stream) = connected_to_echo().await;
        stream.write_all(b"abc").await.unwrap();
        time::sleep(SECOND).await;
        assert_eq!(host.reset_connections(1), 1);
        let mut echo = Vec::new();
        while stream.read_buf(&mut echo).await.is_ok() {}
        assert!(b"abc".starts_with(&echo));
        echo.len()
    });
    assert_eq!(lengths, [0, 1, 2, 3].into());
}

async fn hears(stream: &TcpStream) -> Option<Result<Vec<u8>, ErrorKind>> {
    let mut bytes = Vec::new();
    let outcome = time::timeout(SECOND, stream.read_buf(&mut bytes)).await.ok()?;
    Some(outcome.map(|_| bytes).map_err(|error| error.kind()))
}

#[test]
fn a_cut_holds_bytes_and_deaths_back_until_it_is_cleared_and_lets_nobody_connect() {
    sim::run(0, async {
        let (host, server, stream) = connected_to_echo().await;
        let cut = Obstacle::place(Route { from: host, to: Host::CLIENTS, port: None }, Blockage::Silence);
        stream.write_all(b"abc").await.unwrap();
        assert_eq!(hears(&stream).await, None);
        server.kill();
        assert_eq!(hears(&stream).await, None);
        assert!(time::timeout(SECOND, TcpStream::connect("node", 9092)).await.is_err());
        drop(cut);
        assert_eq!(hears(&stream).await, Some(Ok(b"abc".into())));
        assert_eq!(hears(&stream).await, Some(Ok(Vec::new())));
    });
}

#[test]
fn a_held_request_arrives_after_its_sender_has_given_up() {
    sim::run(0, async {
        let listener = TcpListener::bind("", 1).await.unwrap();
        let sender = TcpStream::connect("clients", 1).await.unwrap();
        let route = Route { from: Host::CLIENTS, to: Host::CLIENTS, port: Some(1) };
        let hold = Obstacle::place(route, Blockage::Requests { one_in: 1 });
        sender.write_all(b"late").await.unwrap();
        drop(sender);
        let receiver = listener.accept().await.unwrap();
        assert_eq!(hears(&receiver).await, None);
        drop(hold);
        assert_eq!(hears(&receiver).await, Some(Ok(b"late".into())));
    });
}

#[test]
fn a_held_request_is_orphaned_from_its_senders_death_until_it_is_read() {
    sim::run(0, async {
        let (listener, host) = (TcpListener::bind("", 1).await.unwrap(), Host::add("node"));
        let sender = host.start(async {
            let stream = TcpStream::connect("clients", 1).await.unwrap();
            time::sleep(SECOND).await;
            stream.write_all(b"late").await.unwrap();
            std::future::pending().await
        });
        let receiver = listener.accept().await.unwrap();
        let route = Route { from: host, to: Host::CLIENTS, port: None };
        let hold = Obstacle::place(route, Blockage::Requests { one_in: 1 });
        time::sleep(2 * SECOND).await;
        assert!(!host.has_orphaned_requests());
        sender.kill();
        sender.ended().await;
        assert!(host.has_orphaned_requests());
        drop(hold);
        assert_eq!(hears(&receiver).await, Some(Ok(b"late".into())));
        assert!(!host.has_orphaned_requests());
    });
}

#[test]
fn a_false_refusal_resets_and_refuses_although_the_listener_lives() {
    sim::run(0, async {
        let (host, _, stream) = connected_to_echo().await;
        let _firewall =
            Obstacle::place(Route { from: Host::CLIENTS, to: host, port: None }, Blockage::Refusal);
        let refusal = TcpStream::connect("node", 9092).await.err().map(|error| error.kind());
        assert_eq!(refusal, Some(ErrorKind::ConnectionRefused));
        assert_eq!(hears(&stream).await, Some(Err(ErrorKind::ConnectionReset)));
    });
}

#[test]
fn the_other_end_of_a_half_open_connection_finds_out_only_by_writing() {
    let first_heard = over_seeds(|| async {
        let (host, _, stream) = connected_to_echo().await;
        host.half_close_connections(1);
        let first = hears(&stream).await;
        let _ = stream.write_all(b"abc").await;
        assert_eq!(hears(&stream).await, Some(Err(ErrorKind::ConnectionReset)));
        first
    });
    assert_eq!(first_heard, [None, Some(Err(ErrorKind::ConnectionReset))].into());
}

#[test]
fn an_end_that_is_forgotten_while_its_way_is_blocked_still_sees_its_reset() {
    let peers_left = over_seeds(|| async {
        let (host, server, _stream) = connected_to_echo().await;
        time::sleep(SECOND).await;
        let route = Route { from: Host::CLIENTS, to: host, port: None };
        let hold = Obstacle::place(route, Blockage::Requests { one_in: 1 });
        host.half_close_connections(1);
        drop(hold);
        time::sleep(SECOND).await;
        server.peers()
    });
    assert_eq!(peers_left, [vec![], vec![None]].into());
}

#[test]
fn a_paused_process_answers_once_it_is_resumed() {
    sim::run(0, async {
        let (_, server, stream) = connected_to_echo().await;
        server.pause();
        stream.write_all(b"abc").await.unwrap();
        assert_eq!(hears(&stream).await, None);
        server.resume();
        assert_eq!(hears(&stream).await, Some(Ok(b"abc".into())));
    });
}

#[test]
fn a_disk_stalls_and_fails_as_told() {
    sim::run(0, async {
        let (host, path) = (Host::CLIENTS, Path::new("/log"));
        host.stall_pools(5 * SECOND, |name| name == "io");
        Pool::start("other", 1).unwrap().run(|| ()).await;
        assert!(sim::elapsed() < SECOND);
        let file = Disk::new(Pool::start("io", 1).unwrap()).create(path).await.unwrap();
        assert!(sim::elapsed() >= 5 * SECOND);

        host.fail_disk(DiskCalls::Syncs, 1);
        file.write_at(0, &[b"abc"]).await.unwrap();
        assert!(file.sync().await.is_err() && host.synced_len(path) == 0);
        file.sync().await.unwrap();
        // A write that finds the disk full is made once more.
        host.fail_disk(DiskCalls::Writes, 2);
        assert_eq!(file.write_at(3, &[b"def"]).await.unwrap_err().kind(), ErrorKind::StorageFull);
        assert!(file.len().await.unwrap() < 6);
    });
}

#[test]
fn the_write_that_finds_a_disk_full_gets_the_reserve_until_there_is_room_again() {
    use klamm_runtime::fs::Room;

    sim::run(0, async {
        let (host, disk, directory) = (Host::CLIENTS, Disk::inline(), Path::new("/data"));
        disk.create_dir_all(directory).await.unwrap();
        let file = disk.create(&directory.join("log")).await.unwrap();
        let review = async || disk.review_room(directory).await.map(|_| disk.room()).unwrap();
        assert!(review().await == Room::Plenty && host.fill(directory, 0));

        file.write_at(0, &[b"abc"]).await.unwrap();
        assert_eq!((disk.room(), review().await), (Room::Reserve, Room::Reserve));
        file.write_at(3, &[&vec![0; 600_000]]).await.unwrap();
        assert_eq!(review().await, Room::Exhausted);
        host.make_room(directory);
        assert_eq!(review().await, Room::Plenty);
    });
}

#[test]
fn sendfile_shows_what_is_written_before_the_peer_reads() {
    sim::run(0, async {
        let file = Disk::inline().create(Path::new("/log")).await.unwrap();
        file.write_at(0, &[b"old data"]).await.unwrap();
        let listener = TcpListener::bind("", 1).await.unwrap();
        let sender = TcpStream::connect("clients", 1).await.unwrap();
        assert_eq!(sender.try_send_file(&file, 0, 100).unwrap(), 8);
        file.truncate(0).await.unwrap();
        file.write_at(0, &[b"new"]).await.unwrap();
        let mut received = Vec::new();
        listener.accept().await.unwrap().read_buf(&mut received).await.unwrap();
        assert_eq!(received, b"new data");
    });
}

#[test]
fn each_host_has_a_wall_clock_of_its_own() {
    sim::run(0, async {
        let host = Host::add("node");
        host.adjust_clock(-5_000, 1_000);
        time::sleep(1_000 * SECOND).await;
        let (read, reading) = oneshot::channel();
        host.start(async { read.send(time::now()).unwrap() });
        let now = reading.await.unwrap();
        assert_eq!(now.wall_ms - time::wall_ms(), -4_000);
        assert!(now.instant.since_origin() < SECOND);
    });
}

#[test]
fn awkward_hardware_keeps_bytes_in_order_and_replays_from_its_seed() {
    let story = || async {
        let (_, _, stream) = connected_to_echo().await;
        sim::set_conditions(AWKWARD);
        let (stream, go, pool) =
            (std::sync::Arc::new(stream), Watch::new(false), Pool::start("io", 2).unwrap());
        let mut sent = vec![0; 2_000];
        random::fill(&mut sent);
        let _writer = task::spawn({
            let (stream, sent, go) = (stream.clone(), sent.clone(), go.clone());
            async move {
                go.wait_for(|&go| go).await;
                stream.write_all(&sent).await.unwrap();
            }
        });
        pool.run(move || go.set(true)).await;
        let mut echo = Vec::new();
        while echo.len() < sent.len() {
            stream.read_buf(&mut echo).await.unwrap();
        }
        assert_eq!(echo, sent);
        sim::fingerprint()
    };
    let fingerprints = over_seeds(story);
    assert_eq!(fingerprints.len(), 300);
    assert_eq!(fingerprints, over_seeds(story));
}

#[test]
fn a_writer_that_waits_for_room_gets_it_from_a_larger_buffer() {
    sim::run(0, async {
        let listener = TcpListener::bind("localhost", 7).await.unwrap();
        let stream = TcpStream::connect("localhost", 7).await.unwrap();
        let _unread = listener.accept().await.unwrap();
        sim::set_conditions(Conditions { socket_buffer: 10, ..Conditions::default() });
        let mut writer = task::spawn(async move { stream.write_all(&[0; 100]).await.unwrap() });
        assert!(time::timeout(SECOND, &mut writer).await.is_err());
        sim::set_conditions(Conditions::default());
        time::timeout(SECOND, writer).await.unwrap();
    });
}

/// A stray poll would hide a wake-up that the code under test has lost.
#[test]
fn an_abandoned_timer_wakes_nobody() {
    sim::run(0, async {
        assert!(time::timeout(SECOND, time::sleep(SECOND / 2)).await.is_ok());
        let (mut sleep, mut polls) = (std::pin::pin!(time::sleep(5 * SECOND)), 0);
        std::future::poll_fn(|context| {
            polls += 1;
            sleep.as_mut().poll(context)
        })
        .await;
        assert_eq!(polls, 2);
    });
}
