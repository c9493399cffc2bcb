//! The task that owns one partition's machine, and the ways to reach it.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Duration;

use klamm_config::NodeConfig;
use klamm_hooks::{buggify, probe};
use klamm_metadata::{Delta, Image};
use klamm_protocol::{ErrorCode, LeaderEpoch, TopicPartition};
use klamm_runtime::select;
use klamm_runtime::sync::{Mutex, Notify, Semaphore, Watch, oneshot, queue};
use klamm_runtime::task::{self, Pool, Task};
use klamm_runtime::time::{self, Cooldown, Instant};
use tracing::{debug, error, warn};

use super::commits::Commits;
use super::load::{LoadError, load};
use super::markers::Marker;
use super::step::Writes;
use super::verification::offset_commit_code;
use super::{HostSettings, Machine, Replier, Step};
use crate::broker::{Acks, Broker, Partition, Pass, Source, View};

/// Requests queued for one shard. More wait for a place, up to the commit timeout.
const MAILBOX_SIZE: usize = 1024;
/// Descriptions can be large, and no budget counts one until its connection has taken it. So only this many are under way.
const DESCRIPTIONS_AT_ONCE: usize = 16;
/// How long a request waits for a load. Not every client retries COORDINATOR_LOAD_IN_PROGRESS.
pub(super) const LOAD_PATIENCE: Duration = Duration::from_secs(2);
/// The pause before loading again. It doubles while loads fail.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// After their work, timers wait for as long as it took. So a machine that is always due leaves time to requests,
/// and to the other tasks of its thread.
const LONGEST_REST: Duration = Duration::from_millis(50);
/// A shard reports writes that are too large no more often than this.
const OVERFLOW_LOG_INTERVAL: Duration = Duration::from_secs(10);

/// It is given the machine and a step, or the reason why it is refused.
type Job<M> = Box<dyn FnOnce(Result<(&mut M, &mut Step), ErrorCode>) + Send>;

enum Letter<M> {
    /// With a pass, the job runs only if that transaction may still write.
    Job(Option<Pass>, Job<M>),
    Marker(Marker, Replier<()>),
}

/// A partition, and the leadership under which it is served.
pub(super) struct Seat {
    pub name: TopicPartition,
    pub partition: Arc<Partition>,
    pub epoch: LeaderEpoch,
    pub broker: Weak<Broker>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Loading,
    Serving,
    /// The last load failed, and the next is not due yet.
    Unreadable,
}

/// What the metadata has brought since the shard last looked.
struct News {
    image: Arc<Image>,
    config: Arc<NodeConfig>,
    deleted_topics: BTreeSet<Arc<str>>,
    /// Whether the partition's ISR meets the minimum.
    writable: bool,
}

struct Shared {
    seat: Arc<Seat>,
    status: Watch<Status>,
    news: Mutex<News>,
    has_news: Notify,
    describing: Semaphore,
    settings: HostSettings,
}

/// Dropping it ends the task.
pub(super) struct Shard<M> {
    mailbox: Mailbox<M>,
    _task: Task<()>,
}

impl<M: Machine> Shard<M> {
    pub fn start(seat: Seat, view: &View, pool: Pool) -> Self {
        let seat = Arc::new(seat);
        let shared = Arc::new(Shared {
            seat: Arc::clone(&seat),
            status: Watch::new(Status::Loading),
            news: Mutex::new(News {
                image: Arc::clone(&view.image),
                config: Arc::clone(&view.config),
                deleted_topics: BTreeSet::new(),
                writable: false,
            }),
            has_news: Notify::new(),
            describing: Semaphore::new(DESCRIPTIONS_AT_ONCE),
            settings: M::settings(&view.config),
        });
        let (sender, jobs) = queue::bounded(MAILBOX_SIZE);
        let mailbox = Mailbox { jobs: sender, shared: Arc::clone(&shared), pass: None };
        let driver = Driver { seat, shared, jobs, warnings: Cooldown::default() };
        Self { mailbox, _task: task::spawn(driver.run(Arc::clone(&view.config), pool)) }
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.mailbox.seat().epoch
    }

    pub fn mailbox(&self) -> Mailbox<M> {
        Mailbox { jobs: self.mailbox.jobs.clone(), shared: Arc::clone(&self.mailbox.shared), pass: None }
    }

    pub fn is_writable(&self) -> bool {
        self.mailbox.shared.news.lock().writable
    }

    pub fn set_writable(&self, writable: bool) {
        let shared = &self.mailbox.shared;
        if std::mem::replace(&mut shared.news.lock().writable, writable) != writable {
            shared.has_news.notify_one();
        }
    }

    pub fn inform(&self, view: &View, delta: &Delta) {
        let shared = &self.mailbox.shared;
        let mut news = shared.news.lock();
        (news.image, news.config) = (Arc::clone(&view.image), Arc::clone(&view.config));
        news.deleted_topics.extend(delta.deleted_topics.iter().map(|topic| Arc::clone(&topic.name)));
        if !news.deleted_topics.is_empty() {
            shared.has_news.notify_one();
        }
    }
}

/// Takes requests to a shard. A job that has been queued runs even if its caller goes away.
pub(crate) struct Mailbox<M> {
    jobs: queue::Sender<Letter<M>>,
    shared: Arc<Shared>,
    pass: Option<Pass>,
}

impl<M: Machine> Mailbox<M> {
    pub(super) fn seat(&self) -> &Seat {
        &self.shared.seat
    }

    /// For a job that writes in a transaction.
    pub(super) fn with_pass(self, pass: Pass) -> Self {
        Self { pass: Some(pass), ..self }
    }

    /// Appends a marker, shows it to the machine, and returns when it is committed.
    pub(super) async fn write_marker(self, marker: Marker) -> Result<(), ErrorCode> {
        let (replier, answer) = oneshot::channel();
        self.post(Letter::Marker(marker, replier)).await?;
        answer.await.unwrap_or(Err(ErrorCode::NOT_COORDINATOR))
    }

    /// Gives what `decide` returns, once all that it wrote or could have seen is committed.
    pub async fn decide<T: Send + 'static>(
        self,
        decide: impl FnOnce(&mut M, &mut Step) -> Result<T, ErrorCode> + Send + 'static,
    ) -> Result<T, ErrorCode> {
        self.submit(|machine, step, replier| {
            let answer = decide(machine, step);
            step.reply(replier, answer);
        })
        .await
    }

    /// The same, for an answer that may be far larger than its request.
    pub async fn describe<T: Send + 'static>(
        self,
        describe: impl FnOnce(&mut M, &mut Step) -> Result<T, ErrorCode> + Send + 'static,
    ) -> Result<T, ErrorCode> {
        let shared = Arc::clone(&self.shared);
        let turn = time::timeout(shared.settings.commit_timeout, shared.describing.acquire()).await;
        let _turn = turn.map_err(|_| ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
        self.decide(describe).await
    }

    /// For a request that the machine may keep, and answer in a later step.
    pub async fn submit<T: Send + 'static>(
        self,
        job: impl FnOnce(&mut M, &mut Step, Replier<T>) + Send + 'static,
    ) -> Result<T, ErrorCode> {
        let (replier, answer) = oneshot::channel();
        let job: Job<M> = Box::new(move |turn| match turn {
            Ok((machine, step)) => job(machine, step, replier),
            Err(code) => drop(replier.send(Err(code))),
        });
        self.post(Letter::Job(self.pass, job)).await?;
        answer.await.unwrap_or(Err(ErrorCode::NOT_COORDINATOR))
    }

    async fn post(&self, letter: Letter<M>) -> Result<(), ErrorCode> {
        self.until_loaded().await?;
        match time::timeout(self.shared.settings.commit_timeout, self.jobs.send(letter)).await {
            Ok(sent) => sent.map_err(|_| ErrorCode::NOT_COORDINATOR),
            Err(_) => Err(ErrorCode::COORDINATOR_NOT_AVAILABLE),
        }
    }

    async fn until_loaded(&self) -> Result<(), ErrorCode> {
        let mut status = self.shared.status.get();
        if *status == Status::Loading {
            probe!("coordinator.request_waits_for_load");
            status = select! {
                status = self.shared.status.wait_for(|status| *status != Status::Loading) => status,
                () = self.jobs.closed() => return Err(ErrorCode::NOT_COORDINATOR),
                () = time::sleep(LOAD_PATIENCE) => return Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
            };
        }
        if *status == Status::Serving { Ok(()) } else { Err(ErrorCode::COORDINATOR_NOT_AVAILABLE) }
    }
}

/// A write failed, so the machine may know of something that the log does not.
struct Diverged;

struct Driver<M> {
    seat: Arc<Seat>,
    shared: Arc<Shared>,
    jobs: queue::Receiver<Letter<M>>,
    warnings: Cooldown,
}

impl<M: Machine> Driver<M> {
    async fn run(mut self, config: Arc<NodeConfig>, pool: Pool) {
        let mut pause = FIRST_PAUSE;
        loop {
            let (started, buffer_bytes) = (time::instant(), self.shared.settings.load_buffer_bytes);
            let loading = load(M::new(&config), &self.seat, buffer_bytes, &pool);
            match turn_away_during(&mut self.jobs, loading).await {
                Ok(machine) => {
                    debug!("loaded {} in {:?}", self.seat.name, time::instant() - started);
                    let Err(Diverged) = self.serve(machine).await;
                    pause = FIRST_PAUSE;
                }
                // The metadata that ends this shard is on its way.
                Err(LoadError::Partition(
                    code @ (ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH),
                )) => debug!("loading {} ended with {code}", self.seat.name),
                Err(error) => {
                    let (name, remedy) = (&self.seat.name, error.remedy(&self.seat.name));
                    error!("cannot load {name}, so what it coordinates is unavailable: {error}{remedy}");
                    self.shared.status.set(Status::Unreadable);
                    // Nothing bounds these otherwise, and a load looks for deleted topics itself.
                    self.shared.news.lock().deleted_topics.clear();
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
            turn_away_during(&mut self.jobs, time::sleep(pause)).await;
        }
    }

    /// Ends only when a write fails or the leadership ends. The requests that still wait are then told NOT_COORDINATOR.
    async fn serve(&mut self, mut machine: M) -> Result<Infallible, Diverged> {
        let mut commits = Commits::default();
        self.step(&mut machine, &mut commits, M::finish_loading).await?;
        self.shared.status.set(Status::Serving);
        let mut rested = Instant::ORIGIN;
        loop {
            let is_writable = self.shared.news.lock().writable;
            let timers = if is_writable { machine.next_deadline().max(rested) } else { Instant::NEVER };
            let (deadline, has_room) = (timers.min(commits.next_deadline()), !commits.is_full());
            let letter = select! {
                outcome = commits.advance() => {
                    outcome.map_err(|code| self.stop_serving(code))?;
                    continue;
                }
                () = time::sleep_until(deadline) => {
                    let now = time::instant();
                    commits.expire(now);
                    if now < timers {
                        continue;
                    }
                    self.step(&mut machine, &mut commits, M::tick).await?;
                    let done = time::instant();
                    rested = done + LONGEST_REST.min(done - now);
                    continue;
                }
                () = self.shared.has_news.notified() => Letter::Job(None, Box::new(|_| {})),
                Some(letter) = self.jobs.recv(), if has_room => letter,
            };
            match letter {
                Letter::Job(pass, job) => {
                    if let Some(pass) = pass
                        && let Err(refusal) = self.seat.partition.check_pass(pass).await
                    {
                        job(Err(offset_commit_code(refusal)));
                        continue;
                    }
                    self.step(&mut machine, &mut commits, |machine, step| job(Ok((machine, step)))).await?;
                }
                Letter::Marker(marker, replier) => {
                    self.mark(&mut machine, &mut commits, marker, replier).await
                }
            }
        }
    }

    /// The log comes first here, since it may refuse the marker. The machine is then as it was.
    async fn mark(&mut self, machine: &mut M, commits: &mut Commits, marker: Marker, replier: Replier<()>) {
        let (now, epoch) = (time::now(), self.seat.epoch);
        let (source, mut batch) = marker.to_batch(now.wall_ms);
        let receipt =
            match self.seat.partition.append(source, batch.clone(), Acks::All, Some(epoch), now).await {
                Ok(receipt) => receipt,
                Err(refusal) => {
                    let _ = replier.send(Err(refusal.code));
                    return;
                }
            };
        batch.assign(receipt.appended.base_offset, epoch);
        for record in batch.records() {
            machine
                .replay(batch.header(), record.expect("it was just built"))
                .expect("a marker is understood");
        }
        if let Some(commit) = receipt.commit {
            commits.expect(commit.wait_until(Instant::NEVER));
        }
        let deadline = now.instant + self.shared.settings.commit_timeout;
        commits.hold(Box::new(move |committed| _ = replier.send(committed)), deadline);
    }

    /// Decides, appends, and holds the replies until the commit.
    async fn step(
        &mut self,
        machine: &mut M,
        commits: &mut Commits,
        decide: impl FnOnce(&mut M, &mut Step),
    ) -> Result<(), Diverged> {
        let (image, config, deleted) = {
            let mut news = self.shared.news.lock();
            let deleted = Vec::from_iter(std::mem::take(&mut news.deleted_topics));
            (Arc::clone(&news.image), Arc::clone(&news.config), deleted)
        };
        let (now, settings) = (time::now(), self.shared.settings);
        let writes = Writes::new(self.seat.partition.config(), settings.compression, now);
        let mut step =
            Step { now, image, config, seat: Arc::clone(&self.seat), writes, releases: Vec::new() };
        if !deleted.is_empty() {
            machine.topics_deleted(&deleted, &mut step);
        }
        decide(machine, &mut step);
        self.report_overflow(&step.writes, now.instant);

        for batch in step.writes.batches {
            if buggify!("coordinator.append_refused") {
                return Err(self.stop_serving(ErrorCode::KAFKA_STORAGE_ERROR));
            }
            // The ISR may have shrunk since the request was let in, and the machine has decided already.
            let (acks, epoch) = (Acks::AllInTime, Some(self.seat.epoch));
            let receipt = self.seat.partition.append(Source::Coordinator, batch, acks, epoch, now).await;
            if let Some(commit) = receipt.map_err(|refusal| self.stop_serving(refusal.code))?.commit {
                commits.expect(commit.wait_until(Instant::NEVER));
            }
        }
        for release in step.releases {
            commits.hold(release, now.instant + settings.commit_timeout);
        }
        Ok(())
    }

    /// Comes before any waiting request is told, so that its retry waits for the next load.
    fn stop_serving(&self, cause: ErrorCode) -> Diverged {
        probe!("coordinator.reloaded_after_failed_write");
        debug!("unloading {} after a write ended with {cause}", self.seat.name);
        self.shared.status.set(Status::Loading);
        Diverged
    }

    fn report_overflow(&mut self, writes: &Writes, now: Instant) {
        if writes.overflowed && self.warnings.allows(now, OVERFLOW_LOG_INTERVAL) {
            let (name, limit) = (&self.seat.name, writes.max_batch_bytes());
            warn!(
                "a write does not fit the {limit} bytes of a batch in {name}: raise the topic's max.message.bytes"
            );
        }
    }
}

/// Drops the jobs that slipped in while the machine was being unloaded.
async fn turn_away_during<M, T>(jobs: &mut queue::Receiver<Letter<M>>, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    loop {
        select! {
            output = &mut work => return output,
            Some(job) = jobs.recv() => drop(job),
        }
    }
}
