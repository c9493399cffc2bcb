//! What a peer or a log hands us: responses, and the messages and records that travel inside other bytes.
//!
//! The first two bytes choose the message and its version, which a real reader knows beforehand.

#![no_main]
#![allow(clippy::disallowed_types, reason = "the macro of libfuzzer-sys opens a file")]

use bytes::Bytes;
use klamm_fuzz::check_codec;
use klamm_protocol::codec::Codec;
use klamm_protocol::messages::{APIS, OTHERS};
use klamm_protocol::records::{self, metadata::MetadataRecord};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, version, body @ ..] = input else { return };
    let body = Bytes::copy_from_slice(body);

    let responses = APIS.iter().map(|api| api.response);
    let mut codecs = responses.chain(OTHERS.iter().copied()).chain(records::codecs());
    match codecs.nth(usize::from(*choice)) {
        Some(codec) => check_codec(&codec, body, nth_version(&codec, *version)),
        None => check_metadata_record(body),
    }
});

fn nth_version(codec: &Codec, choice: u8) -> i16 {
    let versions = codec.schema.versions;
    versions.min + i16::from(choice) % (versions.max - versions.min + 1)
}

/// A metadata record names its own type and version.
fn check_metadata_record(value: Bytes) {
    let Ok((record, version)) = MetadataRecord::decode(value) else { return };
    let encoded = record.encode(version);
    let (again, version) = MetadataRecord::decode(encoded.clone()).expect("our own encoding decodes");
    assert_eq!(again.encode(version), encoded);
}
