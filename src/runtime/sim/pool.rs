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

type Job = Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Clone)]
pub(crate) struct Pool(Arc<Mutex<Queue>>, Arc<str>);

struct Queue {
    jobs: VecDeque<Job>,
    idle_threads: usize,
}

impl Pool {
    pub(crate) fn start(name: &str, threads: usize) -> io::Result<Self> {
        Ok(Self(Arc::new(Mutex::new(Queue { jobs: VecDeque::new(), idle_threads: threads })), name.into()))
    }

    pub(crate) async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let name = Arc::clone(&self.1);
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
        if place.on_pool {
            return future.await;
        }
        let (done, output) = oneshot::channel();
        self.put(Box::pin(async move { drop(done.send(place.on_pool().host(future).await)) }));
        match output.await {
            Ok(output) => output,
            // The process is dead, and this task is about to be dropped.
            Err(_) => std::future::pending().await,
        }
    }

    fn put(&self, job: Job) {
        let mut queue = self.0.lock();
        queue.jobs.push_back(job);
        if queue.idle_threads > 0 {
            queue.idle_threads -= 1;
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
        let job = queue.jobs.pop_front();
        queue.idle_threads += usize::from(job.is_none());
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
