//! A request frame without its size, as a listener reads it: key, version, header, body.

#![no_main]
#![allow(clippy::disallowed_types, reason = "the macro of libfuzzer-sys opens a file")]

use bytes::Bytes;
use klamm_fuzz::check_codec;
use klamm_protocol::codec::{Message, Reader};
use klamm_protocol::frame::peek_request;
use klamm_protocol::messages::{APIS, RequestHeader};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((key, version, correlation_id)) = peek_request(input) else { return };
    let Some(api) = APIS.iter().find(|api| api.key == key) else { return };

    let frame = Bytes::copy_from_slice(input);
    let mut reader = Reader::new(frame.clone());
    let header_version = if api.request.schema.flexible.contains(version) { 2 } else { 1 };
    let Ok(header) = RequestHeader::decode(&mut reader, header_version) else { return };
    assert_eq!((header.request_api_key, header.correlation_id), (key, correlation_id));

    check_codec(&api.request, frame.slice(frame.len() - reader.remaining()..), version);
});
