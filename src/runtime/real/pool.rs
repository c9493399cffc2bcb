//! Threads that take jobs from one queue.

use std::cell::Cell;
use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::{Arc, Condvar, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use crate::sync::{Mutex, oneshot};

type Job = Box<dyn FnOnce() + Send>;

thread_local! {
    static MAY_BLOCK: Cell<bool> = const { Cell::new(false) };
    static LENT: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// The length of all the jobs whose results this thread has taken.
pub(crate) fn time_lent() -> Duration {
    LENT.get()
}

#[derive(Clone)]
pub(crate) struct Pool(Arc<Owner>, Arc<str>);

/// The threads hold the queue but not its owner, so they can tell when the last user has gone.
struct Owner(Arc<Queue>);

#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    idle_threads: usize,
    /// A thread whose index is not below this takes no more jobs.
    size: usize,
    /// The indexes of the threads that have not yet decided to end.
    running: BTreeSet<usize>,
    closed: bool,
}

impl Pool {
    pub(crate) fn empty(prefix: &str) -> Self {
        Self(Arc::new(Owner(Arc::default())), prefix.into())
    }

    pub(crate) fn resize(&self, threads: usize) -> io::Result<()> {
        let queue = &self.0.0;
        // One at a time, so that jobs get the lock in between.
        for index in self.size()..threads {
            let mut state = queue.state.lock();
            if !state.running.contains(&index) {
                let queue = Arc::clone(queue);
                thread::Builder::new().name(format!("{}-{index}", self.1)).spawn(move || {
                    MAY_BLOCK.set(true);
                    while let Some(job) = queue.take(index) {
                        job();
                    }
                })?;
                state.running.insert(index);
            }
            state.size = index + 1;
        }
        let mut state = queue.state.lock();
        state.size = threads;
        // Under the lock, or a thread that is about to end could take the signal meant for a job.
        queue.changed.notify_all();
        Ok(())
    }

    pub(crate) fn size(&self) -> usize {
        self.0.0.state.lock().size
    }

    pub(crate) fn prefix(&self) -> Arc<str> {
        Arc::clone(&self.1)
    }

    pub(crate) async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        if MAY_BLOCK.get() {
            return job();
        }
        let (done, outcome) = oneshot::channel();
        self.0.0.put(Box::new(move || {
            let started = Instant::now();
            drop(done.send((catch_unwind(AssertUnwindSafe(job)), started.elapsed())));
        }));
        let (outcome, length) = outcome.await.expect("a pool runs every job it has taken");
        LENT.set(LENT.get() + length);
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    pub(crate) async fn drive<F>(&self, future: F) -> F::Output
    where
        F: Future<Output: Send> + Send + 'static,
    {
        if MAY_BLOCK.get() {
            return future.await;
        }
        // The future's timers and tasks belong to the caller's executor, which must not seem idle meanwhile.
        let (executor, (hold, released)) = (Handle::current(), oneshot::channel::<()>());
        executor.spawn(released);
        self.run(move || {
            let (_entered, _hold) = (executor.enter(), hold);
            park_until_ready(future)
        })
        .await
    }
}

impl Queue {
    fn put(&self, job: Job) {
        let mut state = self.state.lock();
        state.jobs.push_back(job);
        let any_idle = state.idle_threads > 0;
        drop(state);
        if any_idle {
            self.changed.notify_one();
        }
    }

    fn take(&self, index: usize) -> Option<Job> {
        let mut state = self.state.lock();
        while state.jobs.is_empty() && !state.closed && index < state.size {
            state.idle_threads += 1;
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.idle_threads -= 1;
        }
        if index >= state.size {
            state.running.remove(&index);
            return None;
        }
        state.jobs.pop_front()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.state.lock().closed = true;
        self.0.changed.notify_all();
    }
}

fn park_until_ready<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}
