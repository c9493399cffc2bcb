//! A pool whose threads are tasks. A job takes effect at one moment, with a delay on either side,
//! so a crash can come before the effect, or after it but before the caller hears.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::Arc;

use super::elapsed;
use super::task::Place;
use super::time::pause;
use super::world::World;
use crate::sync::{Mutex, oneshot};

/// Madsim frees what it knows of ended tasks only when it is asked to count them.
const STARTS_BETWEEN_SWEEPS: usize = 256;

type Job = Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Clone)]
pub(crate) struct Pool(Arc<Mutex<Queue>>, Arc<str>);

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    size: usize,
    busy_threads: usize,
    started_threads: usize,
}

/// Work takes no simulated time.
pub(crate) fn time_lent() -> std::time::Duration {
    std::time::Duration::ZERO
}

impl Pool {
    pub(crate) fn empty(name: &str) -> Self {
        Self(Arc::default(), name.into())
    }

    pub(crate) fn resize(&self, threads: usize) -> io::Result<()> {
        let mut queue = self.0.lock();
        queue.size = threads;
        (0..queue.jobs.len()).for_each(|_| self.wake_one(&mut queue));
        Ok(())
    }

    pub(crate) fn size(&self) -> usize {
        self.0.lock().size
    }

    pub(crate) fn prefix(&self) -> Arc<str> {
        Arc::clone(&self.1)
    }

    pub(crate) async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        // A job from a thread of another pool runs there, and stalls with that pool.
        let name = Place::current().pool.unwrap_or_else(|| self.prefix());
        self.drive(async move {
            disk_delay(&name).await;
            let output = job();
            disk_delay(&name).await;
            output
        })
        .await
    }

    pub(crate) async fn drive<F>(&self, future: F) -> F::Output
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (place, future) = (Place::current(), Box::pin(future));
        if place.pool.is_some() {
            return future.await;
        }
        let (done, output) = oneshot::channel();
        let place = place.on_pool(self.prefix());
        self.put(Box::pin(async move { drop(done.send(place.host(future).await)) }));
        match output.await {
            Ok(output) => output,
            // The process is dead, and this task is about to be dropped.
            Err(_) => std::future::pending().await,
        }
    }

    fn put(&self, job: Job) {
        let mut queue = self.0.lock();
        queue.jobs.push_back(job);
        self.wake_one(&mut queue);
    }

    fn wake_one(&self, queue: &mut Queue) {
        if queue.busy_threads < queue.size {
            queue.busy_threads += 1;
            queue.started_threads += 1;
            if queue.started_threads.is_multiple_of(STARTS_BETWEEN_SWEEPS) {
                madsim::runtime::Handle::current().metrics().num_tasks();
            }
            let pool = self.clone();
            madsim::task::spawn(async move {
                while let Some(job) = pool.take() {
                    job.await;
                }
            });
        }
    }

    fn take(&self) -> Option<Job> {
        let mut queue = self.0.lock();
        let job = if queue.busy_threads > queue.size { None } else { queue.jobs.pop_front() };
        queue.busy_threads -= usize::from(job.is_none());
        job
    }
}

async fn disk_delay(pool: &str) {
    let delay = World::with(|world| {
        let (_, host) = world.caller();
        let stalls = world.machine(host).stalls.iter().filter(|(_, wanted)| wanted(pool));
        let stall = stalls.map(|(until, _)| until.saturating_sub(elapsed())).max().unwrap_or_default();
        stall + world.conditions.disk.draw(&mut world.chance)
    });
    pause(delay).await;
}
