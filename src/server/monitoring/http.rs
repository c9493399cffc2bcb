//! The HTTP listener: `/metrics`, `/health` and `/ready`. It answers one request on each connection.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;
use klamm_config::Address;
use klamm_runtime::net::{TcpListener, TcpStream};
use klamm_runtime::sync::Semaphore;
use klamm_runtime::task::{self, Task};
use klamm_runtime::time;
use tracing::info;

use super::Monitor;
use super::exposition::CONTENT_TYPE;
use crate::Error;

/// More wait to be accepted.
const MAX_CONNECTIONS: usize = 16;
/// A longer request is refused.
const MAX_HEAD_BYTES: usize = 8 << 10;
const MAX_HEADERS: usize = 64;
/// A connection that takes longer for its request, or for its reply, is closed.
const REQUEST_PATIENCE: Duration = Duration::from_secs(2);
const REPLY_PATIENCE: Duration = Duration::from_secs(10);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

struct Reply {
    status: &'static str,
    content_type: &'static str,
    body: String,
}

impl Reply {
    fn text(status: &'static str, line: &str) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: format!("{line}\n") }
    }
}

pub(super) async fn serve(monitor: Monitor, address: &Address) -> Result<Task<()>, Error> {
    let socket = TcpListener::bind(&address.host, address.port).await;
    let socket = socket.map_err(|cause| Error::Http { address: address.clone(), cause })?;
    info!("listening on http://{}", socket.local_addr());
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    Ok(task::spawn(async move {
        while let Ok(place) = Arc::clone(&places).acquire_owned().await {
            let Ok(stream) = socket.accept().await else {
                time::sleep(ACCEPT_BACKOFF).await;
                continue;
            };
            let monitor = monitor.clone();
            // Whatever goes wrong with a connection is its client's to report.
            task::spawn(async move { drop((converse(&monitor, &stream).await, place)) }).detach();
        }
    }))
}

async fn converse(monitor: &Monitor, stream: &TcpStream) -> io::Result<()> {
    let request = time::timeout(REQUEST_PATIENCE, read_request(stream)).await??;
    let Reply { status, content_type, body } = match &request {
        Some((method, path)) if method == "GET" || method == "HEAD" => answer(monitor, path).await,
        Some(_) => Reply::text("405 Method Not Allowed", "only GET and HEAD are served"),
        None => Reply::text("400 Bad Request", "this is not an HTTP request of at most 8 KiB"),
    };
    let mut reply = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\n\
         Connection: close\r\n\r\n",
        body.len()
    );
    if request.is_none_or(|(method, _)| method != "HEAD") {
        reply += &body;
    }
    time::timeout(REPLY_PATIENCE, stream.write_all(reply.as_bytes())).await?
}

/// The method and the path, or `None` for a malformed request.
async fn read_request(stream: &TcpStream) -> io::Result<Option<(String, String)>> {
    let mut head = Vec::with_capacity(MAX_HEAD_BYTES).limit(MAX_HEAD_BYTES);
    while head.has_remaining_mut() && stream.read_buf(&mut head).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(head.get_ref()) {
            Ok(httparse::Status::Partial) => {}
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|target| target.split('?').next());
                return Ok(request.method.zip(path).map(|(method, path)| (method.into(), path.into())));
            }
            Err(_) => break,
        }
    }
    Ok(None)
}

async fn answer(monitor: &Monitor, path: &str) -> Reply {
    match path {
        "/health" => Reply::text("200 OK", "ok"),
        "/ready" => match monitor.check_ready() {
            Ok(()) => Reply::text("200 OK", "ready"),
            Err(reason) => Reply::text("503 Service Unavailable", reason),
        },
        "/metrics" if monitor.config().monitoring.prometheus => {
            let mut samples = monitor.collect().await;
            if monitor.file.roles.broker {
                monitor.lag.add_to(&mut samples).await;
            }
            Reply { status: "200 OK", content_type: CONTENT_TYPE, body: samples.into_text() }
        }
        "/metrics" => Reply::text("404 Not Found", "klamm.metric.reporters does not list prometheus"),
        _ => Reply::text("404 Not Found", "try /metrics, /health or /ready"),
    }
}
