//! One small document from a `file:`, `http:` or `https:` URL: a key set or a token.
//!
//! It goes through the runtime's sockets and Klamm's own trust stores. Redirects and proxies are not followed. No
//! error quotes the URL or the reply, either of which may hold a secret.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use klamm_config::security::Protection;
use klamm_config::{Address, StaticConfig, decode_text};
use klamm_runtime::fs::Disk;
use klamm_runtime::time;

use crate::{Dialer, material};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;
const MAX_HEADERS: usize = 128;
const MALFORMED: &str = "the server's reply is not HTTP";

#[derive(Clone)]
pub struct Url(Place);

#[derive(Clone)]
enum Place {
    File(PathBuf),
    Web { protection: Box<Protection>, address: Address, authority: String, path: String },
}

/// What a POST sends.
pub(crate) struct Form {
    pub authorization: String,
    pub body: String,
}

impl Url {
    /// As in Kafka, `https` takes its `ssl.*` settings from the `options` of a login module.
    pub fn parse(text: &str, options: &BTreeMap<String, String>) -> Result<Self, String> {
        const FORM: &str = "expected a file:, http:// or https:// URL";
        let (scheme, rest) = text.split_once(':').ok_or(FORM)?;
        let (protocol, port) = match scheme.to_ascii_lowercase().as_str() {
            "file" => return Ok(Self(Place::File(unescape(rest.strip_prefix("//").unwrap_or(rest)).into()))),
            "http" => ("PLAINTEXT", 80),
            "https" => ("SSL", 443),
            _ => return Err(FORM.to_owned()),
        };
        let rest = rest
            .strip_prefix("//")
            .filter(|rest| rest.bytes().all(|byte| byte.is_ascii_graphic()))
            .ok_or(FORM)?;
        let rest = rest.split('#').next().unwrap_or(rest);
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let address = authority
            .parse()
            .or_else(|_| format!("{authority}:{port}").parse::<Address>())
            .map_err(|_| FORM)?;
        let mut settings = StaticConfig::from_iter(options.iter().filter(|(key, _)| key.starts_with("ssl.")));
        settings.set("security.protocol", protocol);
        let protection = Protection::of_client(&settings).map_err(|error| error.to_string())?.into();
        let path = if path.starts_with('/') { path.to_owned() } else { format!("/{path}") };
        Ok(Self(Place::Web { protection, address, authority: authority.to_owned(), path }))
    }

    pub fn is_file(&self) -> bool {
        matches!(self.0, Place::File(_))
    }

    pub async fn get(&self, disk: &Disk) -> Result<String, String> {
        self.fetch(None, disk).await
    }

    pub(crate) async fn fetch(&self, form: Option<&Form>, disk: &Disk) -> Result<String, String> {
        let (protection, address, authority, path) = match &self.0 {
            Place::File(path) => return Ok(decode_text(&material::read(disk, path).await?)),
            Place::Web { protection, address, authority, path } => (protection, address, authority, path),
        };
        let head = format!(
            "{path} HTTP/1.1\r\nHost: {authority}\r\nAccept: application/json\r\nConnection: close\r\n"
        );
        let request = form.map_or_else(
            || format!("GET {head}\r\n"),
            |Form { authorization, body }| {
                format!(
                    "POST {head}Authorization: {authorization}\r\nContent-Type: application/x-www-form-urlencoded\r\n\
                     Content-Length: {}\r\n\r\n{body}",
                    body.len()
                )
            },
        );
        let (dialer, _) =
            Dialer::load(protection, disk).await.map_err(|fault| format!("the login module's {fault}"))?;
        let exchange = time::timeout(TIMEOUT, exchange(&dialer, address, &request)).await;
        let body =
            exchange.map_err(|_| format!("the server has not answered in {} seconds", TIMEOUT.as_secs()))?;
        Ok(decode_text(&body.map_err(|error| error.to_string())?))
    }
}

async fn exchange(
    dialer: &Dialer,
    Address { host, port }: &Address,
    request: &str,
) -> std::io::Result<Vec<u8>> {
    let (stream, mut reply) = dialer.open(host, host, *port).await?;
    stream.write_all(request.as_bytes()).await?;
    loop {
        stream.tcp.readable().await?;
        reply.reserve(16 << 10);
        let has_ended = match stream.try_read(&mut reply, 64 << 10) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => continue,
            read => read? == 0,
        };
        match body_of(&reply, has_ended).map_err(std::io::Error::other)? {
            Some(body) => return Ok(body),
            None if has_ended => return Err(std::io::Error::other("the server's reply is cut short")),
            None if reply.len() > MAX_REPLY_BYTES => {
                return Err(std::io::Error::other("the server's reply is over 1 MiB"));
            }
            None => {}
        }
    }
}

/// `None` while more of the reply is to come.
pub fn body_of(reply: &[u8], has_ended: bool) -> Result<Option<Vec<u8>>, String> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(start) = head.parse(reply).map_err(|_| MALFORMED)? else {
        return Ok(None);
    };
    if head.code != Some(200) {
        return Err(format!("the server answered with the status {}", head.code.unwrap_or_default()));
    }
    let header = |name| {
        head.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name)).map(|it| it.value.trim_ascii())
    };
    let (mut rest, mut body) = (&reply[start..], Vec::new());
    if header("Transfer-Encoding").is_none() {
        let length = header("Content-Length").map(|digits| String::from_utf8_lossy(digits).parse::<usize>());
        let length = length.transpose().map_err(|_| MALFORMED)?.or(has_ended.then_some(rest.len()));
        return Ok(length.and_then(|length| rest.get(..length)).map(<[u8]>::to_vec));
    }
    while let httparse::Status::Complete((start, size)) =
        httparse::parse_chunk_size(rest).map_err(|_| MALFORMED)?
    {
        let Some((chunk, after)) = rest[start..].split_at_checked(size.try_into().unwrap_or(usize::MAX))
        else {
            break;
        };
        if chunk.is_empty() {
            return Ok(Some(body));
        }
        body.extend_from_slice(chunk);
        rest = after.get(2..).unwrap_or_default();
    }
    Ok(None)
}

pub(crate) fn escape(text: &str) -> String {
    let spell = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._*".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(spell).collect()
}

fn unescape(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        match piece
            .split_at_checked(2)
            .and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 16).ok()?, rest)))
        {
            Some((byte, rest)) => bytes.extend([byte].into_iter().chain(rest.bytes())),
            None => bytes.extend([b'%'].into_iter().chain(piece.bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
