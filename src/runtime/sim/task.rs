//! Executors as groups of madsim tasks that stop together. The scheduler interleaves all tasks of
//! all executors at random, which is what threads would do.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use madsim::task::AbortHandle;
pub(crate) use madsim::task::{JoinHandle as Join, yield_now};

use super::world::World;
use crate::sync::{Mutex, Notify};

thread_local! {
    static PLACE: RefCell<Place> = const { RefCell::new(Place { executor: None, on_pool: false }) };
}

/// The thread that the running code would be on in production.
#[derive(Clone)]
pub(super) struct Place {
    /// `None` is a process's main thread.
    executor: Option<Arc<Tasks>>,
    pub on_pool: bool,
}

impl Place {
    pub fn current() -> Self {
        PLACE.with_borrow(Self::clone)
    }

    pub fn on_pool(self) -> Self {
        Self { on_pool: true, ..self }
    }

    pub async fn host<F: Future>(self, future: F) -> F::Output {
        let mut future = Box::pin(future);
        poll_fn(|context| {
            let outer = PLACE.replace(self.clone());
            let poll = future.as_mut().poll(context);
            PLACE.set(outer);
            poll
        })
        .await
    }
}

pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    super::run(0, future)
}

pub(crate) fn spawn<F>(future: F) -> Join<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    match Place::current().executor {
        Some(tasks) => tasks.spawn(future),
        None => madsim::task::spawn(future),
    }
}

/// `None` if the task was cancelled. A panic never gets here: it ends the simulation.
pub(crate) fn poll_join<T>(join: &mut Join<T>, context: &mut Context<'_>) -> Poll<Option<T>> {
    Pin::new(join).poll(context).map(Result::ok)
}

pub(crate) async fn maybe_preempt() {
    while World::with(|world| world.chance.one_in(3)) {
        yield_now().await;
    }
}

#[derive(Clone)]
pub(crate) struct Executor(Arc<Owner>);

/// The tasks hold their group but not its owner, so the group stops with its last user.
struct Owner(Arc<Tasks>);

#[derive(Default)]
struct Tasks {
    state: Mutex<State>,
    one_ended: Notify,
}

#[derive(Default)]
struct State {
    running: BTreeMap<u64, AbortHandle>,
    started: u64,
    stopped: bool,
}

struct Membership(Arc<Tasks>, u64);

impl Executor {
    pub(crate) fn start(_name: &str) -> io::Result<Self> {
        Ok(Self(Arc::new(Owner(Arc::default()))))
    }

    pub(crate) fn spawn<F>(&self, future: F) -> Join<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        Arc::clone(&self.0.0).spawn(future)
    }

    pub(crate) async fn stop(&self) {
        let tasks = &self.0.0;
        tasks.cancel();
        while !tasks.state.lock().running.is_empty() {
            tasks.one_ended.notified().await;
        }
    }
}

impl Tasks {
    fn spawn<F>(self: Arc<Self>, future: F) -> Join<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let mut state = self.state.lock();
        let number = state.started;
        state.started += 1;
        let membership = Membership(Arc::clone(&self), number);
        let place = Place { executor: Some(Arc::clone(&self)), on_pool: false };
        let join = madsim::task::spawn(async move {
            let _membership = membership;
            place.host(future).await
        });
        state.running.insert(number, join.abort_handle());
        if state.stopped {
            join.abort();
        }
        join
    }

    fn cancel(&self) {
        let mut state = self.state.lock();
        state.stopped = true;
        state.running.values().for_each(AbortHandle::abort);
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.0.state.lock().running.remove(&self.1);
        self.0.one_ended.notify_waiters();
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
