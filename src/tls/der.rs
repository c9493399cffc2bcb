//! Just enough DER to take a key out of one wrapping and put it into another.

use x509_parser::der_parser::asn1_rs::{Any, FromDer};

pub(crate) const INTEGER: u8 = 0x02;
pub(crate) const BIT_STRING: u8 = 0x03;
pub(crate) const OCTET_STRING: u8 = 0x04;
pub(crate) const OID: u8 = 0x06;
pub(crate) const SEQUENCE: u8 = 0x30;
/// The explicit tag `[0]`. Add one for `[1]`.
pub(crate) const TAGGED: u8 = 0xa0;

pub(crate) fn wrap(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    let digits = Vec::from_iter(contents.len().to_be_bytes().into_iter().skip_while(|&byte| byte == 0));
    let length = match u8::try_from(contents.len()) {
        Ok(short @ ..0x80) => vec![short],
        _ => [vec![0x80 | digits.len() as u8], digits].concat(),
    };
    [&[tag], &length[..], &contents].concat()
}

/// The contents of the element at `index` of a sequence.
pub(crate) fn element(sequence: &[u8], index: usize) -> Option<&[u8]> {
    let mut rest = Any::from_der(sequence).ok()?.1.data;
    for _ in 0..index {
        rest = Any::from_der(rest).ok()?.0;
    }
    Some(Any::from_der(rest).ok()?.1.data)
}
