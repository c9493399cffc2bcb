//! The broker's part of starting and stopping.

use std::sync::Arc;

use futures_util::future::join3;
use klamm_net::Listener;
use klamm_runtime::select;
use klamm_runtime::sync::Latch;
use klamm_runtime::task::Executor;
use tracing::info;

use super::listeners::{self, Bound};
use super::{Error, Node};
use crate::api::Dispatcher;
use crate::broker::{Applier, Broker, Fetchers, keep_house, keep_isrs, report_directories};
use crate::control::{Control, ControllerChannel, Lifecycle, Registration};

pub(super) async fn run(node: &Node, control: &Control, channel: ControllerChannel) -> Result<(), Error> {
    // A listener on port 0 cannot wait to be bound, because its port goes into the registration.
    let mut early = Vec::new();
    for listener in node.config.listeners.broker.iter().filter(|listener| listener.bind.port == 0) {
        early.push(Bound::bind(listener, &node.config.network).await?);
    }
    let threads = (0..node.config.network.network_threads)
        .map(|index| Executor::start(&format!("net-{index}")).map_err(Error::Threads))
        .collect::<Result<Vec<_>, _>>()?;
    let registration = Registration {
        listeners: listeners::advertised(&node.config.listeners.broker, &early),
        directories: node.storage.directory_ids(),
        previous_epoch: node.storage.previous_broker_epoch(),
    };
    let lifecycle = Lifecycle::start(control, channel.clone(), registration);
    let broker = Broker::new(
        Arc::clone(&node.config),
        node.storage.clone(),
        node.pool.clone(),
        channel,
        lifecycle.clone(),
    );
    let broker = Arc::new(broker);
    let fetchers =
        Fetchers::new(Arc::clone(&node.config), control.images(), lifecycle.clone(), threads.clone());
    let mut role =
        Role { node, lifecycle, applier: Applier::new(Arc::clone(&broker), fetchers), broker, threads };

    let started = role.start(early).await;
    let outcome = match started {
        Ok(Some(listeners)) => role.serve(control, listeners).await,
        Ok(None) | Err(_) => {
            role.lifecycle.shut_down().await;
            started.map(drop)
        }
    };
    let closed = role.close().await;
    outcome.and(closed)
}

struct Role<'a> {
    node: &'a Node,
    lifecycle: Lifecycle,
    broker: Arc<Broker>,
    applier: Applier,
    threads: Vec<Executor>,
}

impl Role<'_> {
    /// `None` if the node was told to stop first.
    async fn start(&mut self, mut sockets: Vec<Bound>) -> Result<Option<Vec<Listener>>, Error> {
        let Node { config, stop, descriptors, .. } = self.node;
        let Some(image) = unless_stopped(stop, self.lifecycle.caught_up()).await.transpose()? else {
            return Ok(None);
        };
        self.applier.recover(image, stop).await?;
        let Some(image) = unless_stopped(stop, self.lifecycle.unfence()).await.transpose()? else {
            return Ok(None);
        };
        self.applier.apply(&image).await;
        for listener in config.listeners.broker.iter().filter(|listener| listener.bind.port != 0) {
            sockets.push(Bound::bind(listener, &config.network).await?);
        }
        let gate = listeners::broker_gate(&config.network, descriptors.client_connections).await;
        let service = Dispatcher(Arc::clone(&self.broker));
        let listeners = listeners::serve(sockets, service, &self.threads, &gate, &config.network);
        info!("broker {} is ready for clients", config.node_id);
        Ok(Some(listeners))
    }

    /// Serves until the node is told to stop, or expelled. Clients are served while leadership is given up.
    async fn serve(&mut self, control: &Control, listeners: Vec<Listener>) -> Result<(), Error> {
        let (left, images) = (Latch::new(), control.images());
        let leave = async {
            let expulsion = unless_stopped(&self.node.stop, self.lifecycle.expelled()).await;
            self.lifecycle.shut_down().await;
            drop(listeners);
            left.set();
            expulsion.map_or(Ok(()), |error| Err(error.into()))
        };
        let _isrs = self.threads[0].spawn(keep_isrs(Arc::clone(&self.broker)));
        let _directories = self.threads[0].spawn(report_directories(Arc::clone(&self.broker)));
        join3(leave, self.applier.follow(&images, &left), keep_house(&self.broker, &left)).await.0
    }

    async fn close(self) -> Result<(), Error> {
        self.applier.close().await;
        let closed = self.node.storage.close(self.lifecycle.epoch()).await;
        // Only now: appends and syncs that were under way ran on these threads.
        for thread in &self.threads {
            thread.stop().await;
        }
        Ok(closed?)
    }
}

async fn unless_stopped<T>(stop: &Latch, step: impl Future<Output = T>) -> Option<T> {
    select! {
        () = stop.wait() => None,
        output = step => Some(output),
    }
}
