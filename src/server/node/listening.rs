//! A broker's listeners, kept in step with `listeners` and `advertised.listeners`.
//!
//! Invariants:
//! - A change is taken whole or not at all: if one listener cannot be bound, the old ones serve and stay advertised.
//! - A running broker binds a listener before it advertises it, and closes one only once the metadata no longer
//!   has it. The controllers take a refused connection for the broker's death.
//! - The exception is a listener whose port a new one needs. It closes first.

use std::sync::Arc;
use std::time::Duration;

use klamm_config::{Listener as Wanted, NodeConfig};
use klamm_net::{Gate, Listener};
use klamm_protocol::messages::BrokerRegistrationListener;
use klamm_runtime::sync::Watch;
use klamm_runtime::task::Threads;
use klamm_runtime::{select, time};
use tracing::{error, info};

use super::Error;
use super::listeners::{Bound, advertised, is_same};
use crate::api::Dispatcher;
use crate::broker::Broker;
use crate::control::Lifecycle;

/// How often a listener that could not be bound is tried again.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The listeners on port 0. They cannot wait to be bound, because their ports go into the registration.
#[derive(Default)]
pub(super) struct Early(Vec<Bound>);

impl Early {
    /// Gives what to advertise for `config`.
    pub async fn bind(&mut self, config: &NodeConfig) -> Result<Vec<BrokerRegistrationListener>, Error> {
        for listener in config.listeners.broker.iter().filter(|listener| listener.bind.port == 0) {
            if self.position(listener).is_none() {
                self.0.push(Bound::bind(listener, &config.network).await?);
            }
        }
        Ok(advertised(&config.listeners.broker, |it| Some(self.0[self.position(it)?].address().port())))
    }

    fn position(&self, listener: &Wanted) -> Option<usize> {
        self.0.iter().position(|bound| is_same(&bound.settings, listener))
    }
}

/// Dropping it closes every listener.
pub(super) struct Listening {
    service: Arc<Dispatcher<Broker>>,
    lifecycle: Lifecycle,
    threads: Threads,
    gate: Gate,
    early: Early,
    /// The last settings that could be bound. An open listener that is not among them is on its way out.
    adopted: Vec<Wanted>,
    /// The configuration that they come from.
    serving: Arc<NodeConfig>,
    carried_out: Watch<NodeConfig>,
    open: Vec<Open>,
}

struct Open {
    settings: Wanted,
    port: u16,
    listener: Listener,
}

struct Failure {
    error: Error,
    /// A listener was closed for nothing, which must not happen every second.
    has_disturbed: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, has_disturbed: false }
    }
}

impl Listening {
    /// If the overrides cannot be bound, the file's listeners serve. It takes a broker to remove an override.
    pub async fn start(
        broker: &Arc<Broker>,
        lifecycle: Lifecycle,
        threads: Threads,
        gate: Gate,
        early: Early,
    ) -> Result<Self, Error> {
        let service = Arc::new(Dispatcher(Arc::clone(broker)));
        let (settings, config) = (&broker.settings, broker.settings.current());
        let (serving, carried_out) = (Arc::clone(settings.file()), settings.follower(settings.file()));
        let (adopted, open) = Default::default();
        let mut listening =
            Self { service, lifecycle, threads, gate, early, adopted, serving, carried_out, open };
        if listening.adopt(&config).await.is_err() {
            settings.set_stand_in(Some(Arc::clone(settings.file())));
            listening.adopt(settings.file()).await.map_err(|failure| failure.error)?;
        }
        Ok(listening)
    }

    pub async fn follow(&mut self) -> ! {
        let (settings, mut complained_of) = (self.service.0.settings.clone(), None);
        let (mut config, mut is_due) = (settings.current(), true);
        loop {
            if is_due {
                let failure = self.adopt(&config).await.err();
                settings.set_stand_in(failure.is_some().then(|| Arc::clone(&self.serving)));
                self.carried_out.set(Arc::clone(&config));
                is_due = failure.as_ref().is_some_and(|failure| !failure.has_disturbed);
                let problem = failure.map(|failure| failure.error.to_string());
                if let Some(problem) = problem.as_ref().filter(|_| problem != complained_of) {
                    error!("the change of listeners is not in force, and the old ones serve: {problem}");
                }
                complained_of = problem;
            }
            let any_leaving = self.open.len() > self.adopted.len();
            select! {
                changed = settings.changed_since(&config) => (config, is_due) = (changed, true),
                () = self.lifecycle.advertised(), if any_leaving => {
                    let adopted = self.adopted.clone();
                    self.close(|open| !has(&adopted, &open.settings)).await;
                }
                () = time::sleep(RETRY_INTERVAL), if is_due => {}
            }
        }
    }

    async fn adopt(&mut self, config: &Arc<NodeConfig>) -> Result<(), Failure> {
        let wanted = &config.listeners.broker;
        let is_surplus = |open: &Open| !has(wanted, &open.settings);
        let (mut fresh, mut blocked) = (Vec::new(), Vec::new());
        for listener in wanted.iter().filter(|it| !self.open.iter().any(|open| is_same(&open.settings, it))) {
            if self.open.iter().any(|open| is_surplus(open) && open.port == listener.bind.port) {
                Bound::try_host(listener, &config.network).await?;
                blocked.push(listener);
            } else if self.early.position(listener).is_none() {
                fresh.push(Bound::bind(listener, &config.network).await?);
            }
        }
        let displaced =
            self.close(|open| is_surplus(open) && blocked.iter().any(|new| new.bind.port == open.port)).await;
        for listener in blocked {
            match Bound::bind(listener, &config.network).await {
                Ok(bound) => fresh.push(bound),
                Err(error) => {
                    drop(fresh);
                    self.reopen(displaced, config).await;
                    return Err(Failure { error, has_disturbed: true });
                }
            }
        }
        let early = std::mem::take(&mut self.early).0.into_iter().filter(|it| has(wanted, &it.settings));
        early.chain(fresh).for_each(|bound| self.serve(bound, config));
        self.adopted.clone_from(wanted);
        self.serving = Arc::clone(config);
        self.advertise();
        Ok(())
    }

    async fn reopen(&mut self, closed: Vec<Wanted>, config: &NodeConfig) {
        for listener in closed {
            match Bound::bind(&listener, &config.network).await {
                Ok(bound) => self.serve(bound, config),
                Err(error) => {
                    error!("{error}");
                    self.adopted.retain(|adopted| !is_same(adopted, &listener));
                }
            }
        }
        self.advertise();
    }

    fn advertise(&self) {
        let port_of =
            |it: &Wanted| self.open.iter().find(|open| is_same(&open.settings, it)).map(|open| open.port);
        self.lifecycle.advertise(advertised(&self.adopted, port_of));
    }

    fn serve(&mut self, bound: Bound, config: &NodeConfig) {
        let (settings, port) = (bound.settings.clone(), bound.address().port());
        let listener =
            bound.serve(Arc::clone(&self.service), self.threads.clone(), self.gate.clone(), &config.network);
        self.open.push(Open { settings, port, listener });
        self.tell_ports();
    }

    fn tell_ports(&self) {
        self.service.0.settings.set_open_ports(self.open.iter().map(|open| open.port).collect());
    }

    /// Gives the settings of those that it has closed, whose ports are then free.
    async fn close(&mut self, is_done: impl Fn(&Open) -> bool) -> Vec<Wanted> {
        let mut closed = Vec::new();
        for Open { settings, listener, .. } in Vec::from_iter(self.open.extract_if(.., |open| is_done(open)))
        {
            info!("no longer listening on {}://{}", settings.name, settings.bind);
            listener.close().await;
            closed.push(settings);
        }
        self.tell_ports();
        closed
    }
}

fn has(listeners: &[Wanted], listener: &Wanted) -> bool {
    listeners.iter().any(|other| is_same(other, listener))
}
