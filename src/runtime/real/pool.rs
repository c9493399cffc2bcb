//! A fixed set of threads that take jobs from one queue.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::{Arc, Condvar, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use tokio::runtime::Handle;

use crate::sync::{Mutex, oneshot};

type Job = Box<dyn FnOnce() + Send>;

thread_local! {
    static MAY_BLOCK: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone)]
pub(crate) struct Pool(Arc<Owner>);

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
    closed: bool,
}

impl Pool {
    pub(crate) fn start(prefix: &str, threads: usize) -> io::Result<Self> {
        let owner = Owner(Arc::default());
        for index in 0..threads {
            let queue = Arc::clone(&owner.0);
            thread::Builder::new().name(format!("{prefix}-{index}")).spawn(move || {
                MAY_BLOCK.set(true);
                while let Some(job) = queue.take() {
                    job();
                }
            })?;
        }
        Ok(Self(Arc::new(owner)))
    }

    pub(crate) async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        if MAY_BLOCK.get() {
            return job();
        }
        let (done, outcome) = oneshot::channel();
        self.0.0.put(Box::new(move || drop(done.send(catch_unwind(AssertUnwindSafe(job))))));
        outcome
            .await
            .expect("a pool runs every job it has taken")
            .unwrap_or_else(|panic| resume_unwind(panic))
    }

    pub(crate) async fn drive<F>(&self, future: F) -> F::Output
    where
        F: Future<Output: Send> + Send + 'static,
    {
        if MAY_BLOCK.get() {
            return future.await;
        }
        // The future's timers and tasks belong to the caller's executor.
        let executor = Handle::current();
        self.run(move || {
            let _entered = executor.enter();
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

    fn take(&self) -> Option<Job> {
        let mut state = self.state.lock();
        while state.jobs.is_empty() && !state.closed {
            state.idle_threads += 1;
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.idle_threads -= 1;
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
