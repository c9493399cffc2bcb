//! A set of executors whose number can change while long-lived work runs on them.
//!
//! Sockets and timers belong to the executor that uses them, so a future cannot be moved. Work is given
//! notice instead, and moves itself at a point of its own choosing. A retired thread ends with its last task,
//! so nothing is cancelled. The first thread never retires.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use klamm_hooks::{observe, probe};

use crate::sync::{Mutex, oneshot};
use crate::task::{self, Executor, Resized, Task};

/// Work that can leave one thread and go on on another.
pub trait Movable: Send + Sized + 'static {
    /// Runs to its end, or gives itself back soon after `notice`, with its sockets released and no timer.
    fn run(self, notice: Notice) -> impl Future<Output = Option<Self>> + Send;
}

/// Tells work that it should leave its thread. Neither method takes a lock.
pub struct Notice(Option<oneshot::Receiver<()>>);

impl Notice {
    pub fn is_given(&mut self) -> bool {
        self.0.take_if(|signal| signal.try_recv() != Err(oneshot::error::TryRecvError::Empty));
        self.0.is_none()
    }

    pub async fn given(&mut self) {
        if let Some(signal) = &mut self.0 {
            let _closed = signal.await;
            self.0 = None;
        }
    }
}

/// Threads named `prefix-N`. Clones share them.
#[derive(Clone)]
pub struct Threads {
    prefix: Arc<str>,
    state: Arc<Mutex<State>>,
}

struct State {
    serving: Vec<Thread>,
    /// Each with the task that stops it once it is idle.
    retired: Vec<(Executor, Task<()>)>,
    leases: u64,
}

struct Thread {
    executor: Executor,
    /// Dropping a sender gives notice.
    tenants: BTreeMap<u64, oneshot::Sender<()>>,
}

/// Counts some work towards its thread's load.
struct Lease<'a> {
    state: &'a Mutex<State>,
    thread: usize,
    number: u64,
}

impl Threads {
    pub fn start(prefix: &str, count: usize) -> io::Result<Self> {
        let threads = Self::of(prefix, Executor::start(&format!("{prefix}-0"))?);
        threads.resize(count)?;
        Ok(threads)
    }

    /// A set of one thread that is running already.
    pub fn of(prefix: &str, executor: Executor) -> Self {
        let serving = vec![Thread { executor, tenants: BTreeMap::new() }];
        let state = State { serving, retired: Vec::new(), leases: 0 };
        Self { prefix: prefix.into(), state: Arc::new(Mutex::new(state)) }
    }

    /// For tasks that cannot move.
    pub fn first(&self) -> Executor {
        self.state.lock().serving[0].executor.clone()
    }

    pub fn size(&self) -> usize {
        self.state.lock().serving.len()
    }

    /// Starts or retires threads, and spreads the work over those that remain. If one cannot be started, those
    /// before it serve. Calls must not overlap.
    pub fn resize(&self, count: usize) -> io::Result<()> {
        let started = (self.size()..count).try_for_each(|index| {
            let executor = Executor::start(&format!("{}-{index}", self.prefix))?;
            self.state.lock().serving.push(Thread { executor, tenants: BTreeMap::new() });
            Ok(())
        });
        let State { serving, retired, .. } = &mut *self.state.lock();
        let load: usize = serving.iter().map(|thread| thread.tenants.len()).sum();
        retired.retain(|(_, stopping)| !stopping.is_finished());
        for Thread { executor, .. } in serving.drain(count.clamp(1, serving.len())..) {
            retired.push((executor.clone(), task::spawn(executor.stop_when_idle())));
        }
        let fair = load.div_ceil(serving.len());
        for thread in &mut *serving {
            while thread.tenants.len() > fair {
                thread.tenants.pop_last();
            }
        }
        observe!(Resized { prefix: Arc::clone(&self.prefix), threads: serving.len() });
        started
    }

    /// Runs `work` on the thread that has the least, and again after each move. Dropping this cancels it.
    pub async fn host(self, work: impl Movable) {
        let mut next = Some(work);
        while let Some(work) = next {
            let (running, _lease) = self.place(work);
            next = running.await;
            if next.is_some() {
                probe!("threads.work_moved");
            }
        }
    }

    /// Cancels every task, and waits until all of them have been dropped.
    pub async fn stop(&self) {
        let executors: Vec<_> = {
            let State { serving, retired, .. } = &mut *self.state.lock();
            let serving = serving.iter().map(|thread| thread.executor.clone());
            serving.chain(retired.drain(..).map(|(executor, _)| executor)).collect()
        };
        for executor in executors {
            executor.stop().await;
        }
    }

    /// Spawns under the lock, so that a thread gets no task once it has been retired.
    fn place<W: Movable>(&self, work: W) -> (Task<Option<W>>, Lease<'_>) {
        let State { serving, leases, .. } = &mut *self.state.lock();
        let by_load = serving.iter_mut().enumerate().min_by_key(|(_, thread)| thread.tenants.len());
        let (index, thread) = by_load.expect("the first thread never retires");
        let (sender, receiver) = oneshot::channel();
        *leases += 1;
        thread.tenants.insert(*leases, sender);
        let running = thread.executor.spawn(work.run(Notice(Some(receiver))));
        (running, Lease { state: &self.state, thread: index, number: *leases })
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(thread) = self.state.lock().serving.get_mut(self.thread) {
            thread.tenants.remove(&self.number);
        }
    }
}
