//! Moves between directories, and directories that fail.

use super::*;

async fn two_disks() -> Site {
    let mut site = Site::with_dirs(&["a", "b"]).await;
    site.config.segment_bytes = 10 * BATCH;
    site
}

impl Node {
    async fn begin_move(&self) -> Transfer {
        let target = self.storage.log_dirs().nth(1).unwrap();
        let mut transfer = Transfer::begin(self.log.partition().clone(), target).await.unwrap();
        transfer.plan(self.log.holdings().unwrap()).await.unwrap();
        while transfer.copy_some(1000).await.unwrap().is_some() {}
        transfer
    }
}

fn folders(site: &Site, directory: usize) -> Vec<String> {
    names(&site.settings.log_dirs[directory]).into_iter().filter(|name| name.starts_with("t-0")).collect()
}

#[test]
fn a_log_goes_on_in_its_copy_with_what_was_cut_and_written_meanwhile() {
    block_on(async {
        let site = two_disks().await;
        let mut node = site.start().await;
        node.fill(25).await;
        let transfer = node.begin_move().await;
        node.log.truncate_to(Offset(22)).await.unwrap();
        node.append(from_producer(7, 0, 0, 5)).await;
        transfer.finish(&mut node.log, &node.storage).await.unwrap();

        assert_eq!(node.append(from_producer(7, 0, 0, 5)).await, 22, "a retry");
        node.fill(10).await;
        assert_eq!(node.consume().await, span(0..37));
        assert!(folders(&site, 0)[0].ends_with("-delete") && folders(&site, 1) == ["t-0"]);
        node.kill();
        assert_eq!(site.start().await.consume().await, span(0..37));
    });
}

#[test]
fn a_start_begins_an_interrupted_move_again() {
    block_on(async {
        let site = two_disks().await;
        let mut node = site.start().await;
        node.fill(25).await;
        drop(node.begin_move().await);
        node.kill();

        let node = site.start().await;
        let moves = node.storage.take_interrupted_moves();
        assert_eq!(Vec::from_iter(moves.iter().map(|(_, to)| to.path())), [&site.settings.log_dirs[1]]);
        assert_eq!(node.consume().await, span(0..25));
    });
}

#[test]
fn a_start_finishes_a_move_whose_old_folder_has_gone() {
    block_on(async {
        let site = two_disks().await;
        let mut node = site.start().await;
        node.fill(25).await;
        node.begin_move().await.finish(&mut node.log, &node.storage).await.unwrap();
        node.kill();
        let target = &site.settings.log_dirs[1];
        fs::rename(target.join("t-0"), target.join(format!("t-0.{:032x}-future", 7))).unwrap();

        assert_eq!(site.start().await.consume().await, span(0..25));
        assert_eq!(folders(&site, 1), ["t-0"]);
    });
}

#[test]
fn a_directory_that_has_gone_fails_and_gets_no_new_replica() {
    block_on(async {
        let site = two_disks().await;
        let node = site.start().await;
        let second = node.storage.log_dirs().nth(1).unwrap();
        fs::rename(second.path(), site.root.path().join("unplugged")).unwrap();
        second.examine(&mut Strikes::default(), time::instant()).await;

        assert!(second.failure().is_some_and(|cause| cause.contains("meta.properties")));
        let created = node.storage.create(&[site.replica("t", 1, 1000)]).await.remove(0).unwrap();
        assert_eq!(created.directory_id(), node.log.directory_id());
    });
}

#[test]
fn a_copy_whose_replica_is_offline_keeps_its_log_start_for_the_start_that_finishes_the_move() {
    block_on(async {
        let site = two_disks().await;
        let mut node = site.start().await;
        node.fill(25).await;
        node.log.delete_records(Offset(3)).unwrap();
        node.begin_move().await.finish(&mut node.log, &node.storage).await.unwrap();
        node.kill();
        let target = &site.settings.log_dirs[1];
        fs::rename(target.join("t-0"), target.join(format!("t-0.{:032x}-future", 7))).unwrap();

        let (storage, replica) = (site.lock().await.unwrap(), site.replica("t", 0, 1000));
        storage.strand(replica.id());
        assert!(storage.recover(&[replica], 1, &Latch::new()).await.unwrap().unwrap().is_empty());
        drop(storage);
        assert_eq!(site.start().await.consume().await, span(3..25));
    });
}
