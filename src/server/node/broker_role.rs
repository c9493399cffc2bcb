//! The broker's part of starting and stopping.

use std::sync::Arc;

use futures_util::future::join3;
use klamm_runtime::select;
use klamm_runtime::sync::Latch;
use klamm_runtime::task::{Pool, Task, Threads};
use tracing::info;

use super::listening::{Early, Listening};
use super::{Error, Node, gates, pools};
use crate::broker::{Applier, Broker, Fetchers, keep_house, keep_isrs, report_directories, watch_disks};
use crate::control::{Control, ControllerChannel, Lifecycle, Registration};
use crate::monitoring::Stage;

pub(super) async fn run(node: &Node, control: &Control, channel: ControllerChannel) -> Result<(), Error> {
    let (network, mut early) = (&node.config.network, Early::default());
    let threads = Threads::start("net", network.network_threads).map_err(Error::Threads)?;
    let background = Pool::start("background", network.background_threads).map_err(Error::Threads)?;
    let (resized, resized_too) = (threads.clone(), background.clone());
    let sizes = [
        pools::follow(
            &node.settings,
            "num.network.threads",
            |it| it.network_threads,
            move |n| resized.resize(n),
        ),
        pools::follow(
            &node.settings,
            "background.threads",
            |it| it.background_threads,
            move |n| resized_too.resize(n),
        ),
    ];
    let registration = Registration {
        listeners: early.bind(&node.config).await?,
        directories: node.storage.directory_ids(),
        previous_epoch: node.storage.previous_broker_epoch(),
    };
    let lifecycle = Lifecycle::start(control, channel.clone(), registration);
    let broker = Broker::new(
        node.settings.clone(),
        node.storage.clone(),
        node.pool.clone(),
        background,
        channel,
        lifecycle.clone(),
        Arc::clone(&node.monitor.counters),
    )
    .map_err(Error::Threads)?;
    let broker = Arc::new(broker);
    let _lag = node.monitor.watch_broker(&broker);
    let fetchers = Fetchers::new(&broker, control.images(), threads.clone());
    let mut role =
        Role { node, lifecycle, applier: Applier::new(Arc::clone(&broker), fetchers), broker, threads };

    let started = role.start(early).await;
    let outcome = match started {
        Ok(Some((listening, _limits))) => role.serve(control, listening).await,
        Ok(None) | Err(_) => {
            role.lifecycle.shut_down().await;
            started.map(drop)
        }
    };
    drop(sizes);
    let closed = role.close().await;
    outcome.and(closed)
}

struct Role<'a> {
    node: &'a Node,
    lifecycle: Lifecycle,
    broker: Arc<Broker>,
    applier: Applier,
    threads: Threads,
}

impl Role<'_> {
    /// Gives the listeners, and the task that keeps their limits. `None` if the node was told to stop first.
    async fn start(&mut self, mut early: Early) -> Result<Option<(Listening, Task<()>)>, Error> {
        let Node { config, settings, stop, descriptors, monitor, .. } = self.node;
        let Some(image) = unless_stopped(stop, self.lifecycle.caught_up()).await.transpose()? else {
            return Ok(None);
        };
        monitor.enter(Stage::Recovering);
        self.applier.recover(image, stop).await?;
        // Clients must not be sent to the file's listeners in between. A failure comes up again below.
        if let Ok(endpoints) = early.bind(&settings.current()).await {
            self.lifecycle.advertise(endpoints);
        }
        let Some(image) = unless_stopped(stop, self.lifecycle.unfence()).await.transpose()? else {
            return Ok(None);
        };
        self.applier.apply(&image).await;
        let (gate, limits) = gates::for_broker(&self.broker, *descriptors).await;
        monitor.watch_connections(&gate);
        let listening =
            Listening::start(&self.broker, self.lifecycle.clone(), self.threads.clone(), gate, early).await?;
        monitor.enter(Stage::Running);
        info!("broker {} is ready for clients", config.node_id);
        Ok(Some((listening, limits)))
    }

    /// Serves until the node is told to stop, is expelled or loses its disks. Clients are served while leadership is given up.
    async fn serve(&mut self, control: &Control, mut listening: Listening) -> Result<(), Error> {
        let (left, images) = (Latch::new(), control.images());
        let leave = async {
            let outcome = select! {
                () = self.node.stop.wait() => Ok(()),
                expulsion = self.lifecycle.expelled() => Err(expulsion.into()),
                failure = watch_disks(&self.broker) => Err(failure),
                never = listening.follow() => never,
            };
            self.node.monitor.enter(Stage::Stopping);
            self.lifecycle.shut_down().await;
            drop(listening);
            left.set();
            outcome
        };
        let _isrs = self.threads.first().spawn(keep_isrs(Arc::clone(&self.broker)));
        let _directories = self.threads.first().spawn(report_directories(Arc::clone(&self.broker)));
        join3(leave, self.applier.follow(&images, &left), keep_house(&self.broker, &left)).await.0
    }

    async fn close(self) -> Result<(), Error> {
        self.applier.close().await;
        let closed = self.node.storage.close(self.lifecycle.epoch()).await;
        // Only now: appends and syncs that were under way ran on these threads.
        self.threads.stop().await;
        Ok(closed?)
    }
}

async fn unless_stopped<T>(stop: &Latch, step: impl Future<Output = T>) -> Option<T> {
    select! {
        () = stop.wait() => None,
        output = step => Some(output),
    }
}
