//! Takes questions about transactions to other brokers.
//!
//! There is no task of its own. A caller that finds a connection free sends all that is queued for that broker in one
//! request, so requests grow with the load and their number does not. If it goes away, the others get an error.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use klamm_net::{Client, ClientError};
use klamm_protocol::codec::Request;
use klamm_protocol::{ErrorCode, NodeId, Refusal, TopicPartition};
use klamm_runtime::sync::{Mutex, Semaphore, oneshot};
use klamm_runtime::{select, time};

use crate::broker::{Broker, View};

/// Connections to one broker, for one kind of errand. Several, so that one slow partition does not hold up the rest.
const LANES: usize = 4;
/// Errands that wait for one broker. More are refused.
const MAX_QUEUED: usize = 10_000;
const MAX_IN_REQUEST: usize = 500;
/// How long an errand waits for a connection, and then for its answer. The other side gives up sooner.
const PATIENCE: Duration = Duration::from_secs(8);

/// What became of each partition of an errand.
pub(crate) type Outcomes = BTreeMap<TopicPartition, ErrorCode>;

pub(super) trait Errand: Send + Sized {
    type Request: Request + Send + Sync;
    /// What the response tells errands apart by. Two with the same key never share a request.
    type Key: Ord + Send;

    fn key(&self) -> Self::Key;

    fn request(errands: Vec<Self>) -> Self::Request;

    fn answers(
        response: <Self::Request as Request>::Response,
    ) -> Result<BTreeMap<Self::Key, Outcomes>, ErrorCode>;
}

pub(super) struct Courier<E> {
    routes: Mutex<BTreeMap<NodeId, Arc<Route<E>>>>,
}

type Replier = oneshot::Sender<Result<Outcomes, Refusal>>;
/// By the order of their arrival.
type Waiting<E> = BTreeMap<u64, (E, Replier)>;

struct Route<E> {
    /// With the number of the last to arrive.
    queue: Mutex<(Waiting<E>, u64)>,
    lanes: Semaphore,
    idle: Mutex<Vec<Client>>,
}

impl<E> Default for Courier<E> {
    fn default() -> Self {
        Self { routes: Mutex::new(BTreeMap::new()) }
    }
}

impl<E: Errand> Courier<E> {
    /// After an error, the errand may have been carried out or not.
    pub async fn send(&self, broker: &Broker, to: NodeId, errand: E) -> Result<Outcomes, Refusal> {
        let route = Arc::clone(self.routes.lock().entry(to).or_insert_with(|| {
            let (queue, idle) = (Mutex::new((BTreeMap::new(), 0)), Mutex::new(Vec::new()));
            Arc::new(Route { queue, lanes: Semaphore::new(LANES), idle })
        }));
        let (replier, mut answer) = oneshot::channel();
        let number =
            route.enqueue(errand, replier).ok_or_else(|| failure(to, "too much is waiting for it"))?;
        let given_up = || Err(failure(to, "the request was given up"));
        while route.queue.lock().0.contains_key(&number) {
            select! {
                answer = &mut answer => return answer.unwrap_or_else(|_| given_up()),
                () = time::sleep(PATIENCE) => return Err(failure(to, "every connection to it is busy")),
                _lane = route.lanes.acquire() => {
                    if route.queue.lock().0.contains_key(&number) {
                        route.deliver(broker, to).await;
                    }
                }
            }
        }
        answer.await.unwrap_or_else(|_| given_up())
    }
}

impl<E: Errand> Route<E> {
    fn enqueue(&self, errand: E, replier: Replier) -> Option<u64> {
        let (waiting, next) = &mut *self.queue.lock();
        if waiting.len() >= MAX_QUEUED {
            waiting.retain(|_, (_, replier)| !replier.is_closed());
        }
        (waiting.len() < MAX_QUEUED).then(|| {
            *next += 1;
            waiting.insert(*next, (errand, replier));
            *next
        })
    }

    /// The oldest errands that are still wanted.
    fn take(&self) -> (Vec<E>, BTreeMap<E::Key, Replier>) {
        let (mut errands, mut repliers, mut held_back) = (Vec::new(), BTreeMap::new(), Vec::new());
        let (waiting, _) = &mut *self.queue.lock();
        while errands.len() < MAX_IN_REQUEST
            && let Some((number, (errand, replier))) = waiting.pop_first()
        {
            match repliers.entry(errand.key()) {
                Entry::Occupied(_) => held_back.push((number, (errand, replier))),
                Entry::Vacant(_) if replier.is_closed() => {}
                Entry::Vacant(place) => {
                    place.insert(replier);
                    errands.push(errand);
                }
            }
        }
        waiting.extend(held_back);
        (errands, repliers)
    }

    async fn deliver(&self, broker: &Broker, to: NodeId) {
        let (errands, repliers) = self.take();
        let (request, view) = (E::request(errands), broker.view());
        let is_gone = |view: &View| view.image.broker(to).is_none_or(|broker| broker.fenced);
        let mut answers = select! {
            response = self.exchange(&view, to, &request) => match response {
                Ok(response) => E::answers(response).map_err(|code| Refusal::new(code, format!("broker {to} refuses"))),
                Err(error) => Err(failure(to, error)),
            },
            () = time::sleep(PATIENCE) => Err(failure(to, "it does not answer")),
            _ = broker.views.wait_for(is_gone) => Err(failure(to, "it is fenced")),
        };
        for (key, replier) in repliers {
            let answer = answers.as_mut().map(|answers| answers.remove(&key).unwrap_or_default());
            drop(replier.send(answer.map_err(|refusal| refusal.clone())));
        }
    }

    async fn exchange(
        &self,
        view: &View,
        to: NodeId,
        request: &E::Request,
    ) -> Result<<E::Request as Request>::Response, ClientError> {
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(Client::is_open);
        let mut client = match idle {
            Some(client) => client,
            None => view.connect_to(to, "transactions").await?,
        };
        let response = client.call(request).await?;
        self.idle.lock().push(client);
        Ok(response)
    }
}

fn failure(to: NodeId, cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(ErrorCode::NETWORK_EXCEPTION, format!("cannot ask broker {to}: {cause}"))
}
