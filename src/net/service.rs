//! What a listener needs from whoever answers its requests.

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use klamm_protocol::frame::Frame;
use klamm_runtime::fs::File;

use crate::Peer;

pub trait Service: Send + Sync + 'static {
    type Source: FileSource;

    /// Whether `request` may start while earlier requests of which this also holds wait for their replies.
    /// Any other request has the connection to itself.
    fn overlaps(&self, request: &[u8]) -> bool;

    /// A request's ordered stage: the connection starts nothing else until it is over. The future, like a
    /// pending outcome, is dropped if the connection ends first.
    fn start(&self, peer: &Arc<Peer>, request: Bytes) -> impl Future<Output = Outcome<Self::Source>> + Send;
}

pub enum Outcome<S> {
    Reply(Reply<S>),
    /// The waiting stage. It is polled once every earlier request has been answered.
    Pending(Pin<Box<dyn Future<Output = Self> + Send>>),
    /// The client expects no reply.
    Silent,
    /// Closes the connection after the earlier replies, and logs the reason.
    Close(String),
}

/// A frame, and the sources that its splices name by index.
pub struct Reply<S> {
    pub frame: Frame,
    pub sources: Vec<S>,
}

impl<S> From<Frame> for Outcome<S> {
    fn from(frame: Frame) -> Self {
        Self::Reply(Reply { frame, sources: Vec::new() })
    }
}

/// Bytes of a reply that go from the page cache to the socket. It holds no descriptor while it waits.
pub trait FileSource: Send + Sync + 'static {
    fn position(&self) -> u64;

    /// False once the file may hold other bytes than those that the reply promised.
    fn is_intact(&self) -> bool;

    fn open(&self) -> impl Future<Output = io::Result<File>> + Send;
}
