//! Transactional producers, which follow the protocol as Java's does and use it as applications do.
//!
//! A `Transactor` writes to a few partitions and commits or aborts. It also stalls until it is a zombie, walks
//! away from a transaction, and idles until its id expires. Two of them may share an id. A `Copier` consumes,
//! transforms and produces.

mod copier;
mod late;
mod session;
mod watch;
mod write;

pub use copier::Copier;
use klamm_protocol::ErrorCode;
use klamm_runtime::sim::Rng;
use session::{Session, Transaction};

use super::Role;
use super::member::NO_COORDINATOR;
use crate::client::{Attempt, Client, Setback};
use crate::ghost::{LogId, Outcome, Violation};
use crate::trace;

/// Another instance has the id, or the coordinator has given this one up.
const FENCED: [ErrorCode; 3] =
    [ErrorCode::PRODUCER_FENCED, ErrorCode::INVALID_PRODUCER_EPOCH, ErrorCode::INVALID_PRODUCER_ID_MAPPING];
/// The coordinator does not have the transaction as the request supposes.
const NOT_OPEN: [ErrorCode; 2] = [ErrorCode::INVALID_TXN_STATE, ErrorCode::TRANSACTION_ABORTABLE];
/// Longer than a transaction's timeout, a copier's session, and most expiry times of an id.
const LONGEST_STALL_MS: u64 = 5_000;
/// A producer that is fenced leaves its rival some time.
const LONGEST_RESTART_MS: u64 = 2_000;

/// Why a transaction cannot go on.
enum Failure {
    /// It has to be aborted.
    Abortable,
    /// This instance of the producer is finished.
    Fatal,
    Violation(Violation),
}

impl From<Violation> for Failure {
    fn from(violation: Violation) -> Self {
        Self::Violation(violation)
    }
}

type Progress<T = ()> = Result<T, Failure>;

/// Waits after the nth setback in a row, and has the client find its way anew.
async fn back_off(client: &mut Client, setback: Setback, nth: u32) -> Progress {
    if let Setback::Violation(violation) = setback {
        return Err(violation.into());
    }
    client.start_over();
    client.pause(40 << nth.min(4)).await;
    Ok(())
}

/// What an application does with a producer that has failed: it makes another.
async fn settle(session: &mut Session, client: &mut Client, progress: Progress) -> Attempt {
    match progress {
        Ok(()) => {}
        Err(Failure::Violation(violation)) => return Err(violation.into()),
        Err(Failure::Abortable | Failure::Fatal) => {
            session.close();
            client.pause(LONGEST_RESTART_MS).await;
        }
    }
    Ok(())
}

/// Stands still for long enough to be timed out, fenced or expelled, and then goes on as if nothing had happened.
async fn maybe_stall(client: &mut Client, one_in: u32) {
    if client.misbehaves(one_in) {
        trace::count_fault("transactional producers that stall", 1);
        client.pause(LONGEST_STALL_MS).await;
    }
}

/// A few partitions of the workload's topics, which may repeat.
fn some_logs(client: &mut Client, most: usize, wanted: impl Fn(&LogId) -> bool) -> Vec<LogId> {
    let logs: Vec<_> = client.routes.iter().map(|route| &route.log).filter(|log| wanted(log)).collect();
    let count = if logs.is_empty() { 0 } else { client.rng.range(1..=most) };
    (0..count).map(|_| client.rng.pick(&logs).clone()).collect()
}

/// Replicas of the idle topic have to get by without writes.
fn is_written_to(log: &LogId) -> bool {
    *log.partition.topic != *"idle"
}

pub struct Transactor {
    session: Session,
    /// Between its writes, and between its transactions.
    longest_pause_ms: u64,
}

impl Transactor {
    pub fn draw(rng: &mut Rng, id: &str) -> Self {
        Self { session: Session::draw(rng, id), longest_pause_ms: rng.pick(&[100, 300, 800]) }
    }

    async fn transact(&mut self, client: &mut Client) -> Progress {
        let mut txn = self.session.begin(client).await?;
        let work = self.work(client, &mut txn).await;
        if work.is_ok() && client.misbehaves(30) {
            trace::count_fault("transactions abandoned", 1);
            return Err(Failure::Fatal);
        }
        let wish = if client.rng.one_in(3) { Outcome::Abort } else { Outcome::Commit };
        self.session.end(client, &txn, work, wish).await.map(drop)
    }

    async fn work(&mut self, client: &mut Client, txn: &mut Transaction) -> Progress {
        // A brief transaction is decided while what belongs to the one before is still about.
        let is_brief = client.misbehaves(2);
        for _ in 0..client.rng.pick(&[1, 1, 2]) {
            let logs = some_logs(client, 3, is_written_to);
            self.session.write(client, txn, &logs).await?;
            if !is_brief {
                client.pause(self.longest_pause_ms).await;
                maybe_stall(client, 20).await;
            }
        }
        Ok(())
    }
}

impl Role for Transactor {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        if !client.routes.iter().any(|route| is_written_to(&route.log)) || client.rng.one_in(10) {
            client.refresh().await?;
        }
        let progress = self.transact(client).await;
        settle(&mut self.session, client, progress).await?;
        if client.simulation.healed.is_set() {
            client.pause(client.healed_pause_ms()).await;
        } else if client.rng.one_in(2) {
            // Otherwise the next transaction meets this one's markers on their way.
            client.pause(2 * self.longest_pause_ms).await;
        }
        maybe_stall(client, 30).await;
        Ok(())
    }
}
