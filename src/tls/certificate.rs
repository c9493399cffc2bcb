//! What a certificate says of its holder: its subject as Java writes it, and the hosts that it names.

use std::collections::BTreeSet;
use std::fmt::Write;

use rustls::CertificateError;
use rustls::pki_types::ServerName;
use x509_parser::der_parser::asn1_rs::Tag;
use x509_parser::prelude::{AttributeTypeAndValue, FromDer, GeneralName, X509Certificate, X509Name};

use crate::der;

/// The attributes that RFC 2253 has words for.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Facts {
    pub subject: String,
    pub alternative_names: BTreeSet<String>,
    pub expires_ms: i64,
}

impl Facts {
    pub(crate) fn of(certificate: &X509Certificate<'_>) -> Self {
        Self {
            subject: distinguished(certificate.subject()),
            alternative_names: alternative_names(certificate).iter().map(ToString::to_string).collect(),
            expires_ms: certificate.validity().not_after.timestamp().saturating_mul(1000),
        }
    }
}

/// What a principal is made from.
pub fn subject_of(certificate: &[u8]) -> Option<String> {
    Some(distinguished(parse(certificate).ok()?.subject()))
}

pub(crate) fn parse(certificate: &[u8]) -> Result<X509Certificate<'_>, CertificateError> {
    match X509Certificate::from_der(certificate) {
        Ok(([], parsed)) => Ok(parsed),
        _ => Err(CertificateError::BadEncoding),
    }
}

/// Where a certificate names a host.
#[derive(PartialEq, Eq)]
pub(crate) enum Naming {
    AlternativeName,
    CommonName,
}

/// As in Java, the common name counts only in a certificate that has no DNS name, and never for an address.
pub(crate) fn naming(certificate: &X509Certificate<'_>, host: &ServerName<'_>) -> Option<Naming> {
    let names = alternative_names(certificate);
    let host = match host {
        ServerName::DnsName(name) => name.as_ref().trim_end_matches('.'),
        ServerName::IpAddress(address) => {
            let octets = match std::net::IpAddr::from(*address) {
                std::net::IpAddr::V4(address) => address.octets().to_vec(),
                std::net::IpAddr::V6(address) => address.octets().to_vec(),
            };
            return names.contains(&GeneralName::IPAddress(&octets)).then_some(Naming::AlternativeName);
        }
        _ => return None,
    };
    let hosts =
        names.iter().filter_map(|name| if let GeneralName::DNSName(it) = name { Some(*it) } else { None });
    match &Vec::from_iter(hosts)[..] {
        [] if certificate.subject_alternative_name().is_ok() => {
            let name = text_of(certificate.subject().iter_common_name().last()?)?;
            covers(&name, host).then_some(Naming::CommonName)
        }
        hosts => hosts.iter().any(|name| covers(name, host)).then_some(Naming::AlternativeName),
    }
}

/// A star in the first of several labels stands for any part of that label.
fn covers(name: &str, host: &str) -> bool {
    let (name, host) = (name.trim_end_matches('.').to_ascii_lowercase(), host.to_ascii_lowercase());
    let by_star = || {
        let ((pattern, domain), (label, rest)) = (name.split_once('.')?, host.split_once('.')?);
        let (start, end) = pattern.split_once('*')?;
        Some(domain == rest && label.strip_prefix(start)?.ends_with(end))
    };
    name == host || by_star() == Some(true)
}

fn alternative_names<'a>(certificate: &'a X509Certificate<'a>) -> &'a [GeneralName<'a>] {
    certificate.subject_alternative_name().ok().flatten().map_or(&[], |names| &names.value.general_names)
}

/// RFC 2253, as `X500Principal.getName` has it.
fn distinguished(name: &X509Name<'_>) -> String {
    let mut parts =
        Vec::from_iter(name.iter().map(|part| Vec::from_iter(part.iter().map(attribute)).join("+")));
    parts.reverse();
    parts.join(",")
}

fn attribute(attribute: &AttributeTypeAndValue<'_>) -> String {
    let number = attribute.attr_type().to_id_string();
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == number).map(|(_, keyword)| *keyword);
    let mut written = format!("{}=", keyword.unwrap_or(&number));
    let Some(text) = keyword.and(text_of(attribute)) else {
        let value = attribute.attr_value();
        let tag =
            (value.class() as u8) << 6 | u8::from(value.header.is_constructed()) << 5 | value.tag().0 as u8;
        written.push('#');
        der::wrap(tag, &[value.data]).iter().for_each(|byte| _ = write!(written, "{byte:02x}"));
        return written;
    };
    let is_blank = |character| matches!(character, ' ' | '\r');
    let inner = text.len() - text.trim_start_matches(is_blank).len()..text.trim_end_matches(is_blank).len();
    for (at, character) in text.char_indices() {
        match character {
            '\0' => written.push_str("\\00"),
            _ if ",=+<>#;\"\\".contains(character) || !inner.contains(&at) => {
                written.extend(['\\', character])
            }
            _ => written.push(character),
        }
    }
    written
}

fn text_of(attribute: &AttributeTypeAndValue<'_>) -> Option<String> {
    let value = attribute.attr_value();
    match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::GeneralString => {
            String::from_utf8(value.data.to_vec()).ok()
        }
        Tag::TeletexString => Some(value.data.iter().copied().map(char::from).collect()),
        Tag::BmpString => match value.data.as_chunks() {
            (units, []) => {
                char::decode_utf16(units.iter().copied().map(u16::from_be_bytes)).map(Result::ok).collect()
            }
            _ => None,
        },
        _ => None,
    }
}
