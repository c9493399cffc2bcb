//! Accepts connections and deals them out to the threads that will own them.

use std::sync::Arc;
use std::time::Duration;

use klamm_runtime::net::{TcpListener, TcpStream};
use klamm_runtime::sync::{Latch, Semaphore};
use klamm_runtime::task::{self, Task, Threads};
use klamm_runtime::{select, time};

use crate::connection::{Accepted, ConnectionSettings};
use crate::gate::Gate;
use crate::{Doorman, Peer, Service};

/// An accept fails for want of descriptors or memory, which trying again at once would not cure.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
/// Refused connections that are held before they are closed. Beyond this, they are closed at once.
const MAX_HELD: usize = 16;

/// Dropping it closes the socket and every connection that came through it.
pub struct Listener {
    acceptor: Task<()>,
    closed: Latch,
}

impl Listener {
    /// Accepts on the caller's executor, and serves each connection on whichever of `threads` has the fewest.
    /// Without a `doorman` it is a PLAINTEXT listener.
    pub fn start<S: Service>(
        name: &str,
        socket: TcpListener,
        service: Arc<S>,
        doorman: Option<Arc<dyn Doorman>>,
        threads: Threads,
        gate: Gate,
        settings: ConnectionSettings,
    ) -> Self {
        let (name, closed) = (Arc::<str>::from(name), Latch::new());
        let (signal, stopped, held) = (closed.clone(), closed.clone(), Arc::new(Semaphore::new(MAX_HELD)));
        let accept = async move {
            loop {
                let stream = match socket.accept().await {
                    Ok(stream) => stream,
                    Err(error) => {
                        gate.warn(format_args!("cannot accept a connection on {name}: {error}"));
                        time::sleep(ACCEPT_BACKOFF).await;
                        continue;
                    }
                };
                let peer = Arc::new(Peer::new(Arc::clone(&name), stream.peer_addr()));
                let pass = match gate.admit(&peer).await {
                    Ok(pass) => pass,
                    Err(pause) => {
                        close_after(pause, stream, &held);
                        continue;
                    }
                };
                let admission = match doorman.as_ref().map(|doorman| doorman.admission()).transpose() {
                    Ok(admission) => admission,
                    Err(reason) => {
                        gate.warn(format_args!("refused a connection on {name}: {reason}"));
                        continue;
                    }
                };
                let account = gate.open_account();
                let accepted =
                    Accepted::new(Arc::clone(&service), stream, peer, admission, account, settings);
                let served = threads.clone().host(accepted);
                let closed = signal.clone();
                // This task sleeps while the connection works, so requests pay nothing for what it watches.
                let keeper = task::spawn(async move {
                    select! {
                        () = closed.wait() => {}
                        () = pass.revoked() => {}
                        () = served => {}
                    }
                });
                keeper.detach();
            }
        };
        let acceptor = task::spawn(async move {
            select! {
                () = stopped.wait() => {}
                () = accept => {}
            }
        });
        Self { acceptor, closed }
    }

    /// As dropping it, but ends only once the port is free.
    pub async fn close(mut self) {
        self.closed.set();
        (&mut self.acceptor).await;
    }
}

fn close_after(pause: Duration, stream: TcpStream, held: &Arc<Semaphore>) {
    if !pause.is_zero()
        && let Ok(place) = Arc::clone(held).try_acquire_owned()
    {
        let holder = task::spawn(async move {
            time::sleep(pause).await;
            drop((stream, place));
        });
        holder.detach();
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.closed.set();
    }
}
