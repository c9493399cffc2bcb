//! The driver, the disks and the network of a story.
//!
//! Messages take no time, and pass through Kafka's layouts. Every step checks that an epoch has one leader,
//! that no committed batch ever differs, and that nothing is sent or written ahead of `quorum-state`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::Bytes;
use klamm_clock::{Instant, Now};
use klamm_protocol::batch::{BatchBuilder, RecordBatch, batches};
use klamm_protocol::codec::Message;
use klamm_protocol::messages::*;

use super::*;
use crate::wire::{Inbound, Outbound};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const SNAPSHOT: &[u8] = b"ten bytes.";

/// A process, which goes by its port.
pub struct Node {
    pub settings: Settings,
    pub notices: Vec<Notice>,
    /// Its next sync never ends.
    pub disk_hangs: bool,
    raft: Option<Raft>,
    is_stuck: bool,
    starts: u64,
    election: Option<ElectionState>,
    /// The newest snapshot, and the voters as of there.
    base: (LogEnd, Membership),
    log: Vec<RecordBatch>,
    synced: Offset,
}

/// A request on its way, or waiting for its response.
struct Call {
    from: (i32, u64),
    to: i32,
    id: ExchangeId,
    request: Request,
    deadline: Instant,
}

#[derive(Default)]
pub struct Quorum {
    nodes: BTreeMap<i32, Node>,
    now: Now,
    /// Whatever goes to or from these is lost.
    pub isolated: BTreeSet<i32>,
    /// These take no connections, though they run.
    pub refusing: BTreeSet<i32>,
    calls: BTreeMap<Ticket, Call>,
    undelivered: VecDeque<Ticket>,
    responses: VecDeque<(Ticket, Response)>,
    answers: BTreeMap<Ticket, Response>,
    tickets: u64,
    snapshots: BTreeMap<Offset, Vec<ControlRecord>>,
    leaders: BTreeMap<LeaderEpoch, i32>,
    committed: BTreeMap<Offset, Bytes>,
}

impl Quorum {
    /// Voters 1 to `count` by configuration, not yet started.
    pub fn stopped(count: i32) -> Self {
        let listed = (1..=count).map(|id| Voter::new(NodeId(id), None, vec![endpoint(id)]));
        Self::formatted(count, &Membership::new(VoterSet::new(listed).ok()))
    }

    /// Node 1 leads it in epoch 1.
    pub fn fixed(count: i32) -> Self {
        Self::stopped(count).started()
    }

    /// As [`Self::fixed`], formatted with its first voters.
    pub fn dynamic(count: i32) -> Self {
        let mut membership = Membership::new(None);
        for record in membership::records(1, &VoterSet::new((1..=count).map(voter)).unwrap()) {
            membership.read(Offset::NONE, &record).unwrap();
        }
        Self::formatted(count, &membership).started()
    }

    fn formatted(count: i32, membership: &Membership) -> Self {
        let mut quorum = Self::default();
        (1..=count).for_each(|id| quorum.format(id, membership.clone()));
        quorum
    }

    pub fn started(mut self) -> Self {
        Vec::from_iter(self.nodes.keys().copied()).into_iter().for_each(|id| self.start(id));
        self.run(MOMENT);
        self
    }

    fn format(&mut self, id: i32, membership: Membership) {
        let settings = Settings {
            local: voter(id),
            is_controller: true,
            listener: LISTENER.into(),
            bootstrap_servers: (1..=3).map(endpoint).collect(),
            election_timeout: Duration::from_secs(1),
            election_backoff_max: Duration::from_secs(1),
            fetch_timeout: FETCH_TIMEOUT,
            retry_backoff: Duration::from_millis(20),
            fetch_max_bytes: 1 << 20,
            snapshot_max_bytes: 4,
            fast_failover: true,
            auto_join: false,
        };
        let node = Node {
            settings,
            notices: Vec::new(),
            disk_hangs: false,
            raft: None,
            is_stuck: false,
            starts: 0,
            election: None,
            base: (LogEnd::EMPTY, membership),
            log: Vec::new(),
            synced: Offset(0),
        };
        self.nodes.insert(id, node);
    }

    /// One more node, with node 1's configuration and an empty disk.
    pub fn add(&mut self, id: i32) -> &mut Node {
        self.format(id, self.nodes[&1].base.1.without_records());
        self.node(id)
    }

    pub fn node(&mut self, id: i32) -> &mut Node {
        self.nodes.get_mut(&id).unwrap()
    }

    pub fn raft(&mut self, id: i32) -> &mut Raft {
        self.node(id).raft.as_mut().expect("the node runs")
    }

    pub fn start(&mut self, id: i32) {
        let (now, node) = (self.now, self.node(id));
        let (start, mut membership) = node.base.clone();
        let mut log = Outline::starting_at(start);
        for batch in node.log.iter().filter(|batch| batch.header().base_offset >= start.offset) {
            log.extend(LogEnd { offset: batch.header().next_offset(), epoch: batch.header().leader_epoch });
            for (offset, record) in ControlRecord::all_in(batch).unwrap() {
                membership.read(offset, &record).unwrap();
            }
        }
        let disk = Recovered { election: node.election, log, membership };
        node.starts += 1;
        node.raft =
            Some(Raft::restore(node.settings.clone(), disk, id as u64 + node.starts * 100, now).unwrap());
    }

    /// The power goes, and with it whatever was not synced. Its connections end.
    pub fn kill(&mut self, id: i32) {
        let node = self.node(id);
        (node.raft, node.is_stuck, node.disk_hangs) = (None, false, false);
        node.log.retain(|batch| batch.header().next_offset() <= node.synced);
        let broken = self.calls.iter().filter(|(_, call)| call.to == id).map(|(&ticket, _)| ticket);
        self.undelivered.extend(broken);
    }

    /// The node that leads the highest epoch.
    pub fn leader(&self) -> Option<i32> {
        let running = self.nodes.iter().filter_map(|(&id, node)| Some((id, node.raft.as_ref()?)));
        let leaders = running.filter(|(_, raft)| raft.role() == RoleName::Leader);
        leaders.max_by_key(|(_, raft)| raft.epoch()).map(|(id, _)| id)
    }

    pub fn voters(&mut self, id: i32) -> Vec<i32> {
        self.raft(id).membership().voters().unwrap().ids().map(|id| id.0).collect()
    }

    /// Has node `id` append a record as the leader, and lets no time pass.
    pub fn write(&mut self, id: i32, value: &str) {
        self.raft(id).append(vec![BatchBuilder::new().push(0, None, Some(value.as_bytes())).build()]);
        self.run(Duration::ZERO);
    }

    /// The values in a node's log, committed or not.
    pub fn values(&self, id: i32) -> Vec<String> {
        let data = self.nodes[&id].log.iter().filter(|batch| !batch.header().is_control());
        let values = data.flat_map(RecordBatch::records).map(|record| record.unwrap().value.unwrap());
        values.map(|value| String::from_utf8(value.to_vec()).unwrap()).collect()
    }

    pub fn has_committed_all(&mut self, id: i32) -> bool {
        self.raft(id).high_watermark() == self.raft(id).log().end().offset
    }

    /// Takes a snapshot of the whole log, and deletes the log.
    pub fn snapshot(&mut self, id: i32) -> LogEnd {
        let raft = self.raft(id);
        let end = raft.log().end();
        let (records, membership) = (raft.membership().records_at(end.offset), raft.membership().clone());
        raft.handle_snapshot_written(end);
        raft.handle_trimmed(end);
        self.snapshots.insert(end.offset, records);
        self.node(id).base = (end, membership);
        self.node(id).log.clear();
        end
    }

    /// Sends a request from outside. Its response is found with [`Self::answer`].
    pub fn submit(&mut self, id: i32, request: Request) -> Ticket {
        let ticket = self.submit_until(id, request, |_| true);
        self.run(Duration::ZERO);
        ticket
    }

    /// The same, but messages are delivered only until `is_reached`.
    pub fn submit_until(&mut self, id: i32, request: Request, is_reached: fn(&mut Self) -> bool) -> Ticket {
        self.tickets += 1;
        let (ticket, now) = (Ticket(self.tickets), self.now);
        self.raft(id).handle_request(ticket, request, now);
        loop {
            self.settle_all();
            if is_reached(self) {
                return ticket;
            }
            assert!(self.deliver_one(), "it is reached without waiting");
        }
    }

    pub fn answer(&self, ticket: Ticket) -> Option<&Response> {
        self.answers.get(&ticket)
    }

    pub fn ask(&mut self, id: i32, request: Request) -> Response {
        let ticket = self.submit(id, request);
        self.answer(ticket).expect("it is answered at once").clone()
    }

    pub fn run(&mut self, span: Duration) {
        let until = self.now.instant + span;
        loop {
            self.settle_all();
            if self.deliver_one() {
                continue;
            }
            let rafts =
                self.nodes.values().filter(|node| !node.is_stuck).filter_map(|node| node.raft.as_ref());
            let deadlines =
                rafts.map(Raft::next_deadline).chain(self.calls.values().map(|call| call.deadline));
            let next = deadlines.min().unwrap_or(Instant::NEVER);
            assert!(next > self.now.instant, "a settled node has nothing that is due");
            self.now = self.now + (next.min(until) - self.now.instant);
            if next > until {
                return;
            }
        }
    }

    fn deliver_one(&mut self) -> bool {
        let now = self.now;
        let is_cut = |call: &Call| self.isolated.contains(&call.from.0) || self.isolated.contains(&call.to);
        if let Some((ticket, response)) = self.responses.pop_front() {
            match self.calls.get(&ticket) {
                Some(call) if is_cut(call) => {}
                Some(call) => self.conclude(ticket, Ok(relay(&call.request, Some(response)).1.unwrap())),
                None => drop(self.answers.insert(ticket, response)),
            }
        } else if let Some(ticket) = self.undelivered.pop_front() {
            let Some(call) = self.calls.get(&ticket).filter(|call| !is_cut(call)) else { return true };
            match self.nodes.get_mut(&call.to).filter(|_| !self.refusing.contains(&call.to)) {
                Some(Node { is_stuck: true, .. }) => {}
                Some(Node { raft: Some(raft), .. }) => {
                    raft.handle_request(ticket, relay(&call.request, None).0, now)
                }
                _ => self.conclude(ticket, Err(Failure::Refused)),
            }
        } else if let Some((&ticket, _)) = self.calls.iter().find(|(_, call)| call.deadline <= now.instant) {
            self.conclude(ticket, Err(Failure::Lost));
        } else {
            return false;
        }
        true
    }

    fn conclude(&mut self, ticket: Ticket, outcome: Result<Response, Failure>) {
        let (Call { from, id, .. }, now) = (self.calls.remove(&ticket).unwrap(), self.now);
        if let Node { raft: Some(raft), is_stuck: false, starts, .. } = self.node(from.0)
            && *starts == from.1
        {
            raft.handle_outcome(id, outcome, now);
        }
    }

    fn settle_all(&mut self) {
        Vec::from_iter(self.nodes.keys().copied()).into_iter().for_each(|id| self.settle(id));
    }

    fn settle(&mut self, port: i32) {
        let node = self.nodes.get_mut(&port).unwrap();
        let Some(raft) = &mut node.raft else { return };
        while !node.is_stuck
            && let Some(effect) = raft.poll(self.now)
        {
            if !matches!(effect, Effect::StoreState(_)) && raft.epoch() > raft.log().end().epoch {
                assert_eq!(
                    node.election.map(|state| state.epoch),
                    Some(raft.epoch()),
                    "the epoch is durable"
                );
            }
            match effect {
                Effect::StoreState(unsynced) => {
                    node.election = Some(*unsynced.state());
                    raft.handle_state_synced(unsynced.synced());
                }
                Effect::Write(bytes) => node.log.extend(batches(bytes).map(Result::unwrap)),
                Effect::Sync if node.disk_hangs => node.is_stuck = true,
                Effect::Sync => {
                    node.synced = node.log.last().unwrap().header().next_offset();
                    raft.handle_log_synced(node.synced);
                }
                Effect::Truncate(at) => {
                    node.log.retain(|batch| batch.header().base_offset < at);
                    node.synced = at;
                    raft.handle_truncated(at);
                }
                Effect::StoreChunk(chunk) if chunk.is_last() => {
                    let mut membership = raft.membership().without_records();
                    for record in &self.snapshots[&chunk.id.offset] {
                        membership.read(chunk.id.offset - 1, record).unwrap();
                    }
                    (node.base, node.log, node.synced) =
                        ((chunk.id, membership.clone()), Vec::new(), chunk.id.offset);
                    raft.handle_snapshot_installed(chunk.id, membership);
                }
                Effect::StoreChunk(_) => {}
                Effect::Send { id, to, request } => {
                    self.tickets += 1;
                    let (from, deadline) = ((port, node.starts), self.now.instant + REQUEST_TIMEOUT);
                    self.calls.insert(
                        Ticket(self.tickets),
                        Call { from, to: to.port.into(), id, request, deadline },
                    );
                    self.undelivered.push_back(Ticket(self.tickets));
                }
                Effect::Reply(ticket, response) => self.responses.push_back((ticket, response)),
                Effect::ReplyWithRecords { ticket, mut response, from, max_bytes } => {
                    let Body::Records { records, .. } = &mut response.body else { panic!("{response:?}") };
                    let mut bytes = Vec::new();
                    for batch in node.log.iter().filter(|batch| batch.header().base_offset >= from) {
                        bytes.extend_from_slice(batch.bytes());
                        if bytes.len() >= max_bytes {
                            break;
                        }
                    }
                    *records = bytes.into();
                    self.responses.push_back((ticket, response));
                }
                Effect::ReplyWithChunk { ticket, mut response, wanted } => {
                    let FetchSnapshot { id, position, max_bytes, .. } = wanted;
                    let bytes = SNAPSHOT.iter().copied().skip(position as usize).take(max_bytes).collect();
                    response.body = Body::Chunk(Chunk { id, size: SNAPSHOT.len() as i64, position, bytes });
                    self.responses.push_back((ticket, response));
                }
                Effect::Notice(notice) => node.notices.push(notice),
            }
        }
        if raft.role() == RoleName::Leader {
            assert_eq!(*self.leaders.entry(raft.epoch()).or_insert(port), port, "an epoch has one leader");
        }
        for batch in node.log.iter().filter(|batch| batch.header().next_offset() <= raft.high_watermark()) {
            let first =
                self.committed.entry(batch.header().base_offset).or_insert_with(|| batch.bytes().clone());
            assert_eq!(first, batch.bytes(), "what is committed never changes");
        }
    }
}

/// A request and its response, as they arrive at the other end.
fn relay(request: &Request, response: Option<Response>) -> (Request, Option<Response>) {
    fn relay_as<R: Inbound + Outbound>(
        request: &Request,
        response: Option<Response>,
    ) -> (Request, Option<Response>) {
        let version = R::SCHEMA.versions.max;
        let sent = R::write(request, "cluster").unwrap().to_bytes(version);
        let response = response.map(|response| {
            let sent = R::respond(response, LISTENER).to_bytes(version);
            R::read_response(Message::from_bytes(sent, version).unwrap(), LISTENER)
        });
        (R::from_bytes(sent, version).unwrap().read().unwrap(), response)
    }
    match request {
        Request::Vote(_) => relay_as::<VoteRequest>(request, response),
        Request::BeginEpoch { .. } => relay_as::<BeginQuorumEpochRequest>(request, response),
        Request::EndEpoch { .. } => relay_as::<EndQuorumEpochRequest>(request, response),
        Request::Fetch(_) => relay_as::<FetchRequest>(request, response),
        Request::FetchSnapshot(_) => relay_as::<FetchSnapshotRequest>(request, response),
        Request::UpdateVoter { .. } => relay_as::<UpdateRaftVoterRequest>(request, response),
        Request::AddVoter { .. } => relay_as::<AddRaftVoterRequest>(request, response),
        Request::RemoveVoter(_) => relay_as::<RemoveRaftVoterRequest>(request, response),
        Request::KRaftVersions => (request.clone(), response),
    }
}
