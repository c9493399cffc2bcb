//! Chains that Java accepts and webpki will not look at: those with a version 1 certificate, with an authority's
//! certificate used as a host's, with a SHA-1 signature, with critical policies, or for any extended key usage.
//!
//! The checks are those of RFC 5280. Anything that this does not understand, name constraints included, is refused.

use rustls::CertificateError as Flaw;
use x509_parser::oid_registry::{
    OID_PKCS1_SHA1WITHRSA, OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER, OID_X509_EXT_BASIC_CONSTRAINTS,
    OID_X509_EXT_CERTIFICATE_POLICIES, OID_X509_EXT_EXTENDED_KEY_USAGE, OID_X509_EXT_KEY_USAGE,
    OID_X509_EXT_NAME_CONSTRAINTS, OID_X509_EXT_SUBJECT_ALT_NAME, OID_X509_EXT_SUBJECT_KEY_IDENTIFIER,
};
use x509_parser::prelude::{X509Certificate, X509Version};

use crate::trust::Purpose;

const MAX_INTERMEDIATES: usize = 6;
/// For one chain. A peer chooses how many candidates there are.
const MAX_SIGNATURES: usize = 32;

pub(crate) fn is_needed(leaf: &X509Certificate<'_>, rest: &[X509Certificate<'_>]) -> bool {
    let has_sha1 = |it: &X509Certificate<'_>| it.signature_algorithm.algorithm == OID_PKCS1_SHA1WITHRSA;
    let is_unusual = |it: &X509Certificate<'_>| {
        it.extended_key_usage().is_ok_and(|usage| usage.is_some_and(|usage| usage.value.any))
            || it.extensions().iter().any(|it| it.critical && it.oid == OID_X509_EXT_CERTIFICATE_POLICIES)
    };
    leaf.version() != X509Version::V3
        || rest.iter().chain([leaf]).any(is_unusual)
        || leaf.is_ca()
        || has_sha1(leaf)
        || rest.iter().any(|it| has_sha1(it) && it.subject() != it.issuer())
}

/// A trusted certificate of version 1 cannot say that it is an authority, and is taken for one.
pub(crate) fn may_issue(trusted: &X509Certificate<'_>) -> bool {
    trusted.version() == X509Version::V1 || trusted.is_ca()
}

pub(crate) struct Search<'a> {
    pub anchors: &'a [X509Certificate<'a>],
    pub intermediates: &'a [X509Certificate<'a>],
    pub purpose: Purpose,
    pub now_s: i64,
}

impl Search<'_> {
    pub fn verify(&self, leaf: &X509Certificate<'_>) -> Result<(), Flaw> {
        self.check_leaf(leaf)?;
        self.climb(leaf, 0, &mut { MAX_SIGNATURES })
    }

    /// All that is asked of a certificate that is itself in the trust store.
    pub fn check_leaf(&self, leaf: &X509Certificate<'_>) -> Result<(), Flaw> {
        self.check(leaf)?;
        match leaf.key_usage().map_err(|_| Flaw::BadEncoding)? {
            Some(usage) if !(usage.value.digital_signature() || usage.value.key_encipherment()) => {
                Err(Flaw::InvalidPurpose)
            }
            _ => Ok(()),
        }
    }

    /// `depth` intermediates lie below whoever has issued `child`.
    fn climb(&self, child: &X509Certificate<'_>, depth: usize, budget: &mut usize) -> Result<(), Flaw> {
        let mut outcome = Err(Flaw::UnknownIssuer);
        let candidates =
            self.anchors.iter().map(|it| (it, true)).chain(self.intermediates.iter().map(|it| (it, false)));
        for (issuer, is_trusted) in
            candidates.filter(|(it, _)| it.subject().as_raw() == child.issuer().as_raw())
        {
            let is_root = issuer.subject() == issuer.issuer();
            if !is_trusted && (is_root || depth == MAX_INTERMEDIATES) {
                continue;
            }
            *budget = budget.checked_sub(1).ok_or(Flaw::UnknownIssuer)?;
            outcome = child
                .verify_signature(Some(issuer.public_key()))
                .map_err(|_| Flaw::BadSignature)
                .and_then(|()| {
                    check_unconstrained(issuer)?;
                    if is_trusted {
                        return Ok(());
                    }
                    self.check(issuer)?;
                    check_authority(issuer, depth)?;
                    self.climb(issuer, depth + 1, budget)
                });
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    fn check(&self, certificate: &X509Certificate<'_>) -> Result<(), Flaw> {
        let understood = [
            OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER,
            OID_X509_EXT_BASIC_CONSTRAINTS,
            OID_X509_EXT_CERTIFICATE_POLICIES,
            OID_X509_EXT_EXTENDED_KEY_USAGE,
            OID_X509_EXT_KEY_USAGE,
            OID_X509_EXT_SUBJECT_ALT_NAME,
            OID_X509_EXT_SUBJECT_KEY_IDENTIFIER,
        ];
        let usage = certificate.extended_key_usage().map_err(|_| Flaw::BadEncoding)?.map(|it| it.value);
        let is_fit = usage.is_none_or(|usage| {
            usage.any || if self.purpose == Purpose::Server { usage.server_auth } else { usage.client_auth }
        });
        if self.now_s < certificate.validity().not_before.timestamp() {
            Err(Flaw::NotValidYet)
        } else if self.now_s > certificate.validity().not_after.timestamp() {
            Err(Flaw::Expired)
        } else if certificate.extensions().iter().any(|it| it.critical && !understood.contains(&it.oid)) {
            Err(Flaw::UnhandledCriticalExtension)
        } else {
            is_fit.then_some(()).ok_or(Flaw::InvalidPurpose)
        }
    }
}

fn check_unconstrained(issuer: &X509Certificate<'_>) -> Result<(), Flaw> {
    let is_constrained = issuer.extensions().iter().any(|it| it.oid == OID_X509_EXT_NAME_CONSTRAINTS);
    if is_constrained { Err(Flaw::UnhandledCriticalExtension) } else { Ok(()) }
}

fn check_authority(intermediate: &X509Certificate<'_>, below: usize) -> Result<(), Flaw> {
    let constraints = intermediate.basic_constraints().map_err(|_| Flaw::BadEncoding)?.map(|it| it.value);
    let has_room =
        constraints.is_some_and(|it| it.ca && it.path_len_constraint.is_none_or(|n| below <= n as usize));
    let usage = intermediate.key_usage().map_err(|_| Flaw::BadEncoding)?;
    (has_room && usage.is_none_or(|it| it.value.key_cert_sign())).then_some(()).ok_or(Flaw::UnknownIssuer)
}
