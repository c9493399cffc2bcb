//! Tasks, the single-threaded executors that run them, and pools of threads for what blocks.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use klamm_hooks::observe;

use crate::host;
pub use crate::threads::{Movable, Notice, Threads};
use crate::time::{self, Instant};

/// How often a retired executor is asked whether it still has tasks.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// What the simulator's checkers are shown when a [`Pool`] or [`Threads`] starts or changes its size.
#[derive(Clone, Debug)]
pub struct Resized {
    pub prefix: Arc<str>,
    pub threads: usize,
}

/// A clock that also leaps, by the length of each pool job whose result this thread takes. So the difference
/// across one poll of a future is the thread time that it has used, here and on pools.
pub fn work_clock() -> Instant {
    time::instant() + host::pool::time_lent()
}

/// Starts `future` on the executor of the calling task.
pub fn spawn<F>(future: F) -> Task<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    Task(Some(host::task::spawn(future)))
}

/// Lets the executor's other tasks run.
pub async fn yield_now() {
    host::task::yield_now().await;
}

/// A running task, which is cancelled when this is dropped.
///
/// Awaiting it gives its output, or passes on its panic. It never ends if its executor stops first.
#[must_use = "dropping a task cancels it"]
pub struct Task<T>(Option<host::task::Join<T>>);

impl<T> Task<T> {
    #[cfg(madsim)]
    pub(crate) fn from_join(join: host::task::Join<T>) -> Self {
        Self(Some(join))
    }

    /// Lets the task run until it ends or its executor stops.
    pub fn detach(mut self) {
        self.0 = None;
    }

    pub fn is_finished(&self) -> bool {
        self.0.as_ref().is_none_or(host::task::Join::is_finished)
    }
}

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let Some(join) = &mut self.0 else { return Poll::Pending };
        let output = std::task::ready!(host::task::poll_join(join, context));
        self.0 = None;
        output.map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        if let Some(join) = &self.0 {
            join.abort();
        }
    }
}

/// A named thread that runs tasks. It stops with [`Executor::stop`], or with its last clone.
#[derive(Clone)]
pub struct Executor(host::task::Executor);

impl Executor {
    pub fn start(name: &str) -> io::Result<Self> {
        host::task::Executor::start(name).map(Self)
    }

    pub fn spawn<F>(&self, future: F) -> Task<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        Task(Some(self.0.spawn(future)))
    }

    /// Cancels every task of this executor, and waits until all of them have been dropped.
    pub async fn stop(&self) {
        self.0.stop().await;
    }

    /// Only its own tasks may still spawn on it.
    pub(crate) async fn stop_when_idle(self) {
        while !self.0.is_idle() {
            time::sleep(IDLE_CHECK_INTERVAL).await;
        }
        self.stop().await;
    }
}

/// Threads named `prefix-N` for work that blocks. They end with the last clone.
///
/// Jobs start in order. A job runs to its end even if its caller stops waiting. The queue holds one
/// job for each caller, so whatever bounds the callers bounds it.
#[derive(Clone)]
pub struct Pool(host::pool::Pool);

impl Pool {
    pub fn start(prefix: &str, threads: usize) -> io::Result<Self> {
        let pool = Self(host::pool::Pool::empty(prefix));
        pool.resize(threads)?;
        Ok(pool)
    }

    /// Threads that are too many end after their present jobs. If one cannot be started, those before it serve.
    pub fn resize(&self, threads: usize) -> io::Result<()> {
        let outcome = self.0.resize(threads.max(1));
        observe!(Resized { prefix: self.0.prefix(), threads: self.size() });
        outcome
    }

    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// Runs `job` on one of the threads, or at once if the caller is on a pool's thread already.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        self.0.run(job).await
    }

    /// Gives `future` one of the threads until it ends. Its file operations complete in place, so
    /// a long run of them, such as a recovery, costs one hand-over instead of one each.
    pub fn drive<F>(&self, future: F) -> impl Future<Output = F::Output> + Send
    where
        F: Future<Output: Send> + Send + 'static,
    {
        // Boxed before any `async fn` holds it: each would keep copies, and a recovery's future is large.
        self.0.drive(Box::pin(future))
    }
}
