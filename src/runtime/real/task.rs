//! Executors as single-threaded tokio runtimes.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::runtime::{Builder, Handle, Runtime};
pub(crate) use tokio::task::{JoinHandle as Join, spawn, yield_now};

use crate::sync::Latch;

fn runtime() -> io::Result<Runtime> {
    // Tokio's own blocking threads do nothing here but resolve names.
    Builder::new_current_thread().enable_all().thread_name("resolver").max_blocking_threads(8).build()
}

/// Drops the runtime's tasks, without waiting for a name server that may never answer.
fn run_to_end<F: Future>(runtime: Runtime, future: F) -> F::Output {
    let output = runtime.block_on(future);
    runtime.shutdown_background();
    output
}

pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    run_to_end(runtime().expect("cannot create an event queue"), future)
}

/// `None` if the task was cancelled.
pub(crate) fn poll_join<T>(join: &mut Join<T>, context: &mut Context<'_>) -> Poll<Option<T>> {
    Pin::new(join).poll(context).map(|outcome| match outcome {
        Ok(output) => Some(output),
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_) => None,
    })
}

#[derive(Clone)]
pub(crate) struct Executor(Arc<Shared>);

struct Shared {
    handle: Handle,
    stop: Latch,
    stopped: Latch,
}

impl Executor {
    pub(crate) fn start(name: &str) -> io::Result<Self> {
        let (stop, stopped) = (Latch::new(), Latch::new());
        let (built, handle) = std::sync::mpsc::sync_channel(1);
        let latches = (stop.clone(), stopped.clone());
        // The runtime is built on its own thread, as the caller's may not drop one.
        std::thread::Builder::new().name(name.to_owned()).spawn(move || {
            let (stop, stopped) = latches;
            match runtime() {
                Ok(runtime) => {
                    let _ = built.send(Ok(runtime.handle().clone()));
                    run_to_end(runtime, stop.wait());
                }
                Err(error) => drop(built.send(Err(error))),
            }
            stopped.set();
        })?;
        let handle = handle.recv().map_err(io::Error::other)??;
        Ok(Self(Arc::new(Shared { handle, stop, stopped })))
    }

    pub(crate) fn spawn<F>(&self, future: F) -> Join<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        self.0.handle.spawn(future)
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.0.handle.metrics().num_alive_tasks() == 0
    }

    pub(crate) async fn stop(&self) {
        self.0.stop.set();
        self.0.stopped.wait().await;
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.stop.set();
    }
}
