//! Headers, and whole requests and responses as they travel: a 32-bit size, a header, a body.

use crate::ApiKey;
use crate::codec::{DecodeError, Message, Reader, Request, Splice, Writer};
use crate::messages::{RequestHeader, ResponseHeader};

/// The bytes of a frame's size.
pub const SIZE_PREFIX: usize = 4;

/// An encoded frame, size included, and the gaps that its sender fills from files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub bytes: Vec<u8>,
    pub splices: Vec<Splice>,
}

impl Frame {
    fn build(encode: impl FnOnce(&mut Writer)) -> Self {
        let mut writer = Writer::new();
        writer.raw(&[0; SIZE_PREFIX]);
        encode(&mut writer);
        let (mut bytes, splices) = writer.into_parts();
        let size = bytes.len() - SIZE_PREFIX + splices.iter().map(|splice| splice.len).sum::<usize>();
        let size = i32::try_from(size).expect("a frame is smaller than 2 GiB");
        bytes[..SIZE_PREFIX].copy_from_slice(&size.to_be_bytes());
        Self { bytes, splices }
    }

    /// The header and body, as an Envelope carries them.
    pub fn payload(&self) -> &[u8] {
        &self.bytes[SIZE_PREFIX..]
    }
}

/// The key, version and correlation id, which start a request of any version.
pub fn peek_request(payload: &[u8]) -> Option<(ApiKey, i16, i32)> {
    let &[k0, k1, v0, v1, c0, c1, c2, c3] = payload.first_chunk()?;
    Some((
        ApiKey(i16::from_be_bytes([k0, k1])),
        i16::from_be_bytes([v0, v1]),
        i32::from_be_bytes([c0, c1, c2, c3]),
    ))
}

/// The client id, which follows them. It is empty if there is none, or if it is malformed.
pub fn peek_client_id(payload: &[u8]) -> &str {
    let text = payload.get(8..).and_then(<[u8]>::split_first_chunk).and_then(|(&length, rest)| {
        str::from_utf8(rest.get(..usize::try_from(i16::from_be_bytes(length)).ok()?)?).ok()
    });
    text.unwrap_or_default()
}

fn request_header_version<R: Request>(version: i16) -> i16 {
    if R::SCHEMA.flexible.contains(version) { 2 } else { 1 }
}

/// ApiVersions keeps the oldest header, because its reader does not yet know what we speak.
fn response_header_version<R: Request>(version: i16) -> i16 {
    i16::from(R::SCHEMA.flexible.contains(version) && R::KEY != ApiKey::API_VERSIONS)
}

pub fn encode_request<R: Request>(
    request: &R,
    version: i16,
    correlation_id: i32,
    client_id: Option<&str>,
) -> Frame {
    let header = RequestHeader {
        request_api_key: R::KEY,
        request_api_version: version,
        correlation_id,
        client_id: client_id.map(str::to_owned),
    };
    Frame::build(|writer| {
        header.encode(writer, request_header_version::<R>(version));
        request.encode(writer, version);
    })
}

/// Reads a request, without its size, at the version that [`peek_request`] found.
pub fn decode_request<R: Request>(
    reader: &mut Reader,
    version: i16,
) -> Result<(RequestHeader, R), DecodeError> {
    Ok((RequestHeader::decode(reader, request_header_version::<R>(version))?, R::decode(reader, version)?))
}

pub fn encode_response<R: Request>(response: &R::Response, version: i16, correlation_id: i32) -> Frame {
    Frame::build(|writer| {
        ResponseHeader { correlation_id }.encode(writer, response_header_version::<R>(version));
        response.encode(writer, version);
    })
}

/// Reads a response, without its size, and gives its correlation id with it.
pub fn decode_response<R: Request>(
    reader: &mut Reader,
    version: i16,
) -> Result<(i32, R::Response), DecodeError> {
    let header = ResponseHeader::decode(reader, response_header_version::<R>(version))?;
    Ok((header.correlation_id, R::Response::decode(reader, version)?))
}
