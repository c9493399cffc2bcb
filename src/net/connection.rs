//! One accepted connection: requests start in order, and are answered in order.
//!
//! A request starts only when the ordered stage of the one before is over. Only waiting stages overlap, and
//! only of requests for which the service allows it.
//!
//! Given notice by its thread, a connection starts nothing more, answers what is in flight, and moves with the
//! bytes that it has read.

use std::collections::VecDeque;
use std::future::{poll_fn, ready};
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use klamm_runtime::net::TcpStream;
use klamm_runtime::select;
use klamm_runtime::task::{Movable, Notice};
use klamm_runtime::time::{self, Instant};
use tracing::{debug, warn};

use crate::budget::Account;
use crate::inbox::{BadSize, Inbox};
use crate::outbox::Outbox;
use crate::stream::Stream;
use crate::{Admission, Guard, Outcome, Peer, Screened, Service};

/// Requests that have started and are not yet answered. At the bound, the connection is not read.
const MAX_IN_FLIGHT: usize = 64;
/// While bulky requests can be read without waiting, replies stay back until this many bytes have been served. They then
/// share a packet, and the client wakes once.
const MAX_SERVED_UNANSWERED: usize = 192 << 10;
/// How long replies are still awaited for a peer that has stopped sending. It may be gone altogether.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub struct ConnectionSettings {
    /// `socket.request.max.bytes`. A larger frame closes the connection.
    pub max_request_bytes: usize,
    /// `connections.max.idle.ms`.
    pub max_idle: Duration,
}

/// Why a connection ends on this thread.
enum End {
    Moving,
    HungUp,
    Idle,
    /// Its time to log in has run out.
    Unidentified,
    Failed(io::Error),
    Refused(String),
}

impl From<io::Error> for End {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

/// All that a connection is while it has nothing in flight.
pub(crate) struct Accepted<S> {
    service: Arc<S>,
    stream: Stream,
    peer: Arc<Peer>,
    admission: Option<Admission>,
    settings: ConnectionSettings,
    account: Arc<Account>,
    inbox: Inbox,
    accepted_at: Instant,
}

impl<S: Service> Accepted<S> {
    pub fn new(
        service: Arc<S>,
        stream: TcpStream,
        peer: Arc<Peer>,
        admission: Option<Admission>,
        account: Arc<Account>,
        settings: ConnectionSettings,
    ) -> Self {
        let limit = admission.as_ref().map_or(usize::MAX, |it| it.max_request_bytes);
        let inbox = Inbox::for_requests(Arc::clone(&account), limit.min(settings.max_request_bytes));
        let accepted_at = time::instant();
        Self { service, stream: Stream::new(stream), peer, admission, settings, account, inbox, accepted_at }
    }

    async fn secure(&mut self) -> Result<(), End> {
        let Some(Admission { tls, guard, .. }) = &mut self.admission else { return Ok(()) };
        let Some((config, pool)) = tls.take() else { return Ok(()) };
        let certificate = match self.stream.accept_tls(config, &pool, &mut self.inbox.buffer).await {
            Err(error) if error.kind() != io::ErrorKind::InvalidData => return Err(error.into()),
            outcome => outcome.map_err(|error| error.to_string()),
        };
        let handshake = certificate.as_ref().map(Option::as_deref).map_err(String::clone);
        guard.secured(&self.peer, handshake).map_err(End::Refused)
    }

    async fn serve(&mut self, notice: Notice) -> Result<std::convert::Infallible, End> {
        if self.admission.is_some() {
            Box::pin(self.secure()).await?;
        }
        let connection = Connection {
            guard: self.admission.as_mut().map(|admission| &mut *admission.guard),
            service: &*self.service,
            stream: &self.stream,
            settings: self.settings,
            peer: &self.peer,
            inbox: &mut self.inbox,
            outbox: Outbox::new(&self.stream, &self.account, self.settings.max_idle),
            in_flight: VecDeque::new(),
            overlapping: false,
            allowance: MAX_SERVED_UNANSWERED,
        };
        connection.run(notice).await
    }
}

impl<S: Service> Movable for Accepted<S> {
    async fn run(mut self, notice: Notice) -> Option<Self> {
        let (peer, deadline) =
            (Arc::clone(&self.peer), self.admission.as_ref().map(|it| self.accepted_at + it.timeout));
        let overdue = async {
            time::sleep_until(deadline.unwrap_or(Instant::NEVER)).await;
            peer.is_identified()
        };
        let account = Arc::clone(&self.account);
        let end = select! {
            Err(end) = self.serve(notice) => end,
            reason = account.evicted() => End::Refused(reason.to_owned()),
            false = overdue, if deadline.is_some() => End::Unidentified,
        };
        let Peer { listener, address, .. } = &*peer;
        match end {
            End::Moving => {
                self.stream.tcp.release();
                return Some(self);
            }
            End::HungUp => {}
            End::Unidentified => {
                debug!("closed the connection from {address} on {listener}: it has not logged in")
            }
            End::Idle => debug!("closed the idle connection from {address} on {listener}"),
            End::Failed(error) => debug!("lost the connection from {address} on {listener}: {error}"),
            End::Refused(reason) => warn!("closed the connection from {address} on {listener}: {reason}"),
        }
        self.stream.say_goodbye();
        None
    }
}

struct Connection<'a, S: Service> {
    service: &'a S,
    guard: Option<&'a mut (dyn Guard + 'static)>,
    stream: &'a Stream,
    settings: ConnectionSettings,
    peer: &'a Arc<Peer>,
    inbox: &'a mut Inbox,
    outbox: Outbox<'a>,
    in_flight: VecDeque<Outcome<S::Source>>,
    /// Whether another request may join those in flight.
    overlapping: bool,
    /// What is left of [`MAX_SERVED_UNANSWERED`].
    allowance: usize,
}

impl<S: Service> Connection<'_, S> {
    async fn run(mut self, mut notice: Notice) -> Result<std::convert::Infallible, End> {
        let (mut last_active, mut hung_up) = (self.peer.active_at.get(), false);
        // One timer that is set again when it fires, so that a request costs none.
        let mut timer = pin!(time::sleep_until(last_active + self.settings.max_idle));
        loop {
            if self.peer.is_identified() {
                self.inbox.max_frame = self.settings.max_request_bytes;
            }
            self.send_ready().await?;
            let (is_moving, muted_until) = (notice.is_given(), self.peer.muted_until());
            if !is_moving && muted_until.is_none() && self.start_next().await {
                continue;
            }
            let reads_on = !self.outbox.is_empty()
                && self.inbox.missing_of_bulk().is_some_and(|missing| missing <= self.allowance)
                && !(hung_up || is_moving || muted_until.is_some());
            if !reads_on {
                self.outbox.flush().await?;
                self.allowance = MAX_SERVED_UNANSWERED;
            }
            // Bytes are read only while no whole request waits, so none is left behind a hang-up.
            if (hung_up || is_moving) && self.in_flight.is_empty() {
                return Err(if hung_up { End::HungUp } else { End::Moving });
            }
            // A request that could not start would hold its memory for nothing.
            let is_held_up =
                muted_until.is_some() || !(self.in_flight.is_empty() || self.has_room_in_flight());
            let wants_bytes =
                !hung_up && self.inbox.peek() == Ok(None) && !(is_held_up && self.inbox.needs_share());
            select! {
                () = first_answer(&mut self.in_flight) => last_active = time::instant(),
                filled = self.inbox.fill(self.stream), if wants_bytes => {
                    last_active = time::instant();
                    // What has arrived is still served: a producer with acks=0 writes and leaves.
                    hung_up = !filled.unwrap_or(false);
                    if hung_up {
                        timer.set(time::sleep_until(last_active + LINGER));
                    }
                }
                () = ready(()), if reads_on => self.allowance = 0,
                () = &mut timer => {
                    let now = time::instant();
                    if !self.in_flight.is_empty() {
                        last_active = now;
                    }
                    if hung_up || now - last_active >= self.settings.max_idle {
                        return Err(if hung_up { End::HungUp } else { End::Idle });
                    }
                    timer.set(time::sleep_until(last_active + self.settings.max_idle));
                }
                () = time::sleep_until(muted_until.unwrap_or(Instant::NEVER)), if muted_until.is_some() => {}
                () = notice.given(), if !is_moving => {}
            }
            self.peer.active_at.set(last_active);
        }
    }

    /// Runs the ordered stage of the next request, if one is here and may start.
    async fn start_next(&mut self) -> bool {
        let overlaps = match self.inbox.peek() {
            Ok(Some(request)) => self.service.overlaps(request),
            Ok(None) => return false,
            Err(_) => false,
        };
        let may_join = overlaps && self.has_room_in_flight();
        if !self.in_flight.is_empty() && !may_join {
            return false;
        }
        let (taken, _share) = (self.inbox.take(), self.inbox.take_share());
        let outcome = match taken {
            Ok(Some(request)) if self.is_screened_out(&request) => return true,
            Ok(Some(request)) => {
                self.allowance = self.allowance.saturating_sub(request.len());
                let mut stage = pin!(self.service.start(self.peer, request));
                poll_fn(|context| {
                    let poll = stage.as_mut().poll(context);
                    // Gathered replies do not wait for a stage that takes time.
                    if poll.is_pending() {
                        self.outbox.try_flush();
                    }
                    poll
                })
                .await
            }
            Ok(None) => return false,
            Err(size) => Outcome::Close(explain(size, self.inbox.max_frame, self.settings)),
        };
        self.overlapping = overlaps && !matches!(outcome, Outcome::Close(_));
        self.in_flight.push_back(outcome);
        true
    }

    fn has_room_in_flight(&self) -> bool {
        self.overlapping && self.in_flight.len() < MAX_IN_FLIGHT
    }

    /// True if the guard has dealt with `request` itself.
    fn is_screened_out(&mut self, request: &bytes::Bytes) -> bool {
        match self.guard.as_mut().map_or(Screened::Pass, |guard| guard.screen(self.peer, request)) {
            Screened::Pass => return false,
            Screened::Answer(frame) => self.in_flight.push_back(frame.into()),
            Screened::Refuse { pause, reply, reason } => {
                let delayed = async move {
                    time::sleep(pause).await;
                    reply.map_or(Outcome::Silent, Outcome::from)
                };
                self.in_flight.extend([Outcome::Pending(Box::pin(delayed)), Outcome::Close(reason)]);
            }
        }
        self.overlapping = false;
        true
    }

    /// Hands the outbox every reply that is ready and has none waiting before it.
    async fn send_ready(&mut self) -> Result<(), End> {
        while poll_fn(|context| Poll::Ready(poll_first(&mut self.in_flight, context).is_ready())).await {
            match self.in_flight.pop_front() {
                Some(Outcome::Reply(reply)) => self.outbox.push(reply).await?,
                Some(Outcome::Close(reason)) => {
                    // The reason is worth more than any error in sending the replies before it.
                    let _ = self.outbox.flush().await;
                    return Err(End::Refused(reason));
                }
                Some(Outcome::Silent | Outcome::Pending(_)) | None => {}
            }
        }
        Ok(())
    }
}

/// Ready when the oldest request in flight has its final outcome. Never, while there is none.
fn poll_first<S>(in_flight: &mut VecDeque<Outcome<S>>, context: &mut std::task::Context<'_>) -> Poll<()> {
    let Some(first) = in_flight.front_mut() else {
        return Poll::Pending;
    };
    while let Outcome::Pending(waiting) = first {
        *first = std::task::ready!(Pin::new(waiting).poll(context));
    }
    Poll::Ready(())
}

fn first_answer<S>(in_flight: &mut VecDeque<Outcome<S>>) -> impl Future<Output = ()> {
    poll_fn(|context| poll_first(in_flight, context))
}

fn explain(BadSize(size): BadSize, limit: usize, settings: ConnectionSettings) -> String {
    match size.to_be_bytes() {
        [0x16, 0x03, ..] => "it started a TLS handshake, and this listener is plaintext".to_owned(),
        start if [b"GET ", b"POST", b"HEAD", b"PUT "].contains(&&start) => {
            "it sent HTTP, and this listener speaks the Kafka protocol".to_owned()
        }
        _ if size < 0 => format!("a request cannot have {size} bytes"),
        _ if limit < settings.max_request_bytes => {
            format!("before a login, a request of {size} bytes is over sasl.server.max.receive.size={limit}")
        }
        _ => format!("a request of {size} bytes is over socket.request.max.bytes={limit}"),
    }
}
