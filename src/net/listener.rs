//! Accepts connections and deals them out to the threads that will own them.

use std::sync::Arc;
use std::time::Duration;

use klamm_runtime::net::TcpListener;
use klamm_runtime::sync::Latch;
use klamm_runtime::task::{Executor, Task};
use klamm_runtime::{select, time};

use crate::connection::{self, ConnectionSettings};
use crate::gate::Gate;
use crate::service::{Peer, Service};

/// An accept fails for want of descriptors or memory, which trying again at once would not cure.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// Dropping it closes the socket and every connection that came through it.
pub struct Listener {
    _acceptor: Task<()>,
    closed: Latch,
}

impl Listener {
    /// Serves `socket` on `threads`, which take connections in turn.
    ///
    /// # Panics
    /// If there is no thread.
    pub fn start<S: Service>(
        name: &str,
        socket: TcpListener,
        service: Arc<S>,
        threads: Vec<Executor>,
        gate: Gate,
        settings: ConnectionSettings,
    ) -> Self {
        let (name, closed, first) = (Arc::<str>::from(name), Latch::new(), threads[0].clone());
        let signal = closed.clone();
        let acceptor = first.spawn(async move {
            let mut turn = 0;
            loop {
                let stream = match socket.accept().await {
                    Ok(stream) => stream,
                    Err(error) => {
                        gate.warn(format_args!("cannot accept a connection on {name}: {error}"));
                        time::sleep(ACCEPT_BACKOFF).await;
                        continue;
                    }
                };
                let peer = Peer { listener: Arc::clone(&name), address: stream.peer_addr() };
                let Some(pass) = gate.admit(peer.address.ip()).await else { continue };
                let (service, closed) = (Arc::clone(&service), signal.clone());
                let connection = async move {
                    select! {
                        () = closed.wait() => {}
                        () = connection::serve(&*service, &stream, peer, settings) => {}
                    }
                    drop((stream, pass));
                };
                threads[turn].spawn(connection).detach();
                turn = (turn + 1) % threads.len();
            }
        });
        Self { _acceptor: acceptor, closed }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.closed.set();
    }
}
