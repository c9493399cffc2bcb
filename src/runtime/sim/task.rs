//! Executors as groups of madsim tasks that stop together. The scheduler interleaves all tasks of
//! all executors at random, which is what threads would do.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{io, mem};

use madsim::task::AbortHandle;
pub(crate) use madsim::task::{JoinHandle as Join, yield_now};

use super::blocking::Gate;
use super::world::World;
use crate::sync::{Mutex, Notify};

thread_local! {
    static PLACE: RefCell<Place> = const { RefCell::new(Place { executor: None, pool: None }) };
}

/// Madsim copies a future many times as it starts a task, so it is given only a pointer.
pub(super) type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// The thread that the running code would be on in production.
#[derive(Clone)]
pub(super) struct Place {
    /// `None` is a process's main thread.
    executor: Option<Arc<Tasks>>,
    /// The name of the pool, if it is one of a pool's.
    pub pool: Option<Arc<str>>,
}

impl Place {
    pub fn current() -> Self {
        PLACE.with_borrow(Self::clone)
    }

    pub fn on_pool(self, name: Arc<str>) -> Self {
        Self { pool: Some(name), ..self }
    }

    /// That of the executor whose thread this is, if it is one's.
    pub fn gate(&self) -> Option<&Arc<Gate>> {
        self.executor.as_ref().filter(|_| self.pool.is_none()).map(|tasks| &tasks.gate)
    }

    pub async fn host<T>(mut self, mut future: Boxed<T>) -> T {
        poll_fn(|context| {
            if self.gate().is_some_and(|gate| gate.holds(context)) {
                return Poll::Pending;
            }
            PLACE.with_borrow_mut(|place| mem::swap(place, &mut self));
            let poll = future.as_mut().poll(context);
            PLACE.with_borrow_mut(|place| mem::swap(place, &mut self));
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
    let future: Boxed<F::Output> = Box::pin(future);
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
    gate: Arc<Gate>,
}

#[derive(Default)]
struct State {
    running: BTreeMap<u64, AbortHandle>,
    started: u64,
    stopped: bool,
}

struct Membership(Arc<Tasks>, u64);

impl Executor {
    pub(crate) fn start(name: &str) -> io::Result<Self> {
        Ok(Self(Arc::new(Owner(Arc::new(Tasks { gate: Gate::of(name), ..Tasks::default() })))))
    }

    pub(crate) fn spawn<F>(&self, future: F) -> Join<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        Arc::clone(&self.0.0).spawn(Box::pin(future))
    }

    /// Each of its tasks holds the group, and so does each job that one has handed to a pool.
    pub(crate) fn is_idle(&self) -> bool {
        Arc::strong_count(&self.0.0) == 1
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
    fn spawn<T: Send + 'static>(self: Arc<Self>, future: Boxed<T>) -> Join<T> {
        let mut state = self.state.lock();
        let number = state.started;
        state.started += 1;
        let membership = Membership(Arc::clone(&self), number);
        let place = Place { executor: Some(Arc::clone(&self)), pool: None };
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
