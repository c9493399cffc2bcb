//! The ACLs of an image, with what it takes to find those of one resource and principal in constant time.
//!
//! The index is part of the image, so no node can hold one that is older than the metadata that it acts on. Its keys
//! are digests. Whatever is found under one is compared in full, except the mere presence of a pattern: a collision
//! there can only deny.

use std::collections::BTreeMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;

use imbl::shared_ptr::DefaultSharedPtr;
use imbl::{GenericHashMap, OrdMap};
use klamm_hooks::mutant;
use klamm_protocol::Uuid;
use twox_hash::XxHash3_64;

use super::{Acl, Filter, PatternType, ResourceType, WILDCARD};

type ByDigest<V> = GenericHashMap<u64, V, BuildHasherDefault<Digested>, DefaultSharedPtr>;

#[derive(Clone, Default)]
pub struct Acls {
    by_id: OrdMap<Uuid, Arc<Acl>>,
    by_principal: OrdMap<(u64, Uuid), Arc<Acl>>,
    by_pattern_and_principal: ByDigest<Vec<Arc<Acl>>>,
    /// How many ACLs each pattern has.
    patterns: ByDigest<usize>,
    /// How many prefixed ACLs there are of each resource type and length.
    prefix_lengths: Arc<BTreeMap<(i8, usize), usize>>,
}

/// The resources that some ACLs are about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pattern<'a> {
    digest: u64,
    kind: i8,
    form: i8,
    name: &'a str,
}

impl<'a> Pattern<'a> {
    pub(super) fn new(kind: i8, form: i8, name: &'a str) -> Self {
        let digest =
            digest(name) ^ u64::from(u16::from_be_bytes([kind.cast_unsigned(), form.cast_unsigned()]));
        Self { digest, kind, form, name }
    }

    fn of(acl: &'a Acl) -> Self {
        Self::new(acl.resource_type, acl.pattern_type, &acl.resource_name)
    }

    fn with(self, principal: &str) -> u64 {
        self.digest.rotate_left(32) ^ digest(principal)
    }
}

impl Acls {
    pub fn iter(&self) -> impl Iterator<Item = &Acl> {
        self.by_id.values().map(Arc::as_ref)
    }

    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    pub fn has_id(&self, id: Uuid) -> bool {
        self.by_id.contains_key(&id)
    }

    /// Whether one differs from `acl` in nothing but its id.
    pub fn has_like(&self, acl: &Acl) -> bool {
        self.of(Pattern::of(acl), &acl.principal).any(|other| {
            (&other.host, other.operation, other.permission_type)
                == (&acl.host, acl.operation, acl.permission_type)
        })
    }

    /// It takes constant time, and so may err towards false.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.by_id.ptr_eq(&other.by_id)
    }

    /// The patterns that have ACLs and match this resource.
    pub fn patterns_for<'a>(
        &'a self,
        kind: ResourceType,
        name: &'a str,
    ) -> impl Iterator<Item = Pattern<'a>> {
        let kind = kind as i8;
        let literals = [name, WILDCARD].map(|name| Pattern::new(kind, PatternType::Literal as i8, name));
        let lengths =
            self.prefix_lengths.range((kind, 0)..=(kind, name.len())).map(|(&(_, length), _)| length);
        let prefixes = lengths.filter_map(move |length| {
            Some(Pattern::new(kind, PatternType::Prefixed as i8, name.get(..length)?))
        });
        literals.into_iter().chain(prefixes).filter(|pattern| self.patterns.contains_key(&pattern.digest))
    }

    /// The ACLs with exactly this pattern and principal.
    pub fn of<'a>(&'a self, pattern: Pattern<'_>, principal: &str) -> impl Iterator<Item = &'a Acl> {
        let found = self.by_pattern_and_principal.get(&pattern.with(principal)).into_iter().flatten();
        found.map(Arc::as_ref).filter(move |acl| {
            (acl.resource_type, acl.pattern_type) == (pattern.kind, pattern.form)
                && acl.resource_name == pattern.name
                && acl.principal == principal
        })
    }

    pub fn of_principal<'a>(&'a self, principal: &str) -> impl Iterator<Item = &'a Acl> {
        let key = digest(principal);
        let found = self.by_principal.range((key, Uuid(0))..=(key, Uuid(u128::MAX)));
        found.map(|(_, acl)| &**acl).filter(move |acl| acl.principal == principal)
    }

    /// Also says how many it had to look at.
    pub fn matching(&self, filter: &Filter<'_>) -> (Vec<&Acl>, usize) {
        let mut looks = 0;
        let is_wanted = |acl: &&Acl| {
            looks += 1;
            filter.matches(acl)
        };
        let found = match (filter.pattern(), filter.principal()) {
            (Some(pattern), Some(principal)) => self.of(pattern, principal).filter(is_wanted).collect(),
            (None, Some(principal)) => self.of_principal(principal).filter(is_wanted).collect(),
            (_, None) => self.iter().filter(is_wanted).collect(),
        };
        (found, looks)
    }

    pub(crate) fn insert(&mut self, acl: Acl) {
        self.remove(acl.id);
        let acl = Arc::new(acl);
        let pattern = Pattern::of(&acl);
        self.by_id.insert(acl.id, Arc::clone(&acl));
        self.by_principal.insert((digest(&acl.principal), acl.id), Arc::clone(&acl));
        self.by_pattern_and_principal.entry(pattern.with(&acl.principal)).or_default().push(Arc::clone(&acl));
        *self.patterns.entry(pattern.digest).or_default() += 1;
        if pattern.form == PatternType::Prefixed as i8 {
            *Arc::make_mut(&mut self.prefix_lengths)
                .entry((pattern.kind, pattern.name.len()))
                .or_default() += 1;
        }
    }

    pub(crate) fn remove(&mut self, id: Uuid) {
        let Some(acl) = self.by_id.remove(&id) else { return };
        let pattern = Pattern::of(&acl);
        self.by_principal.remove(&(digest(&acl.principal), id));
        let key = pattern.with(&acl.principal);
        if let Some(mut others) = self.by_pattern_and_principal.remove(&key) {
            others.retain(|other| other.id != id || mutant!("deleted-acl-stays-indexed"));
            self.by_pattern_and_principal.extend((!others.is_empty()).then_some((key, others)));
        }
        if let Some(count @ 2..) = self.patterns.remove(&pattern.digest) {
            self.patterns.insert(pattern.digest, count - 1);
        }
        if pattern.form == PatternType::Prefixed as i8 {
            let (lengths, key) =
                (Arc::make_mut(&mut self.prefix_lengths), (pattern.kind, pattern.name.len()));
            if let Some(count @ 2..) = lengths.remove(&key) {
                lengths.insert(key, count - 1);
            }
        }
    }
}

/// The rest follows from this.
impl PartialEq for Acls {
    fn eq(&self, other: &Self) -> bool {
        self.by_id == other.by_id
    }
}

fn digest(text: &str) -> u64 {
    XxHash3_64::oneshot(text.as_bytes())
}

/// Hashes a digest to itself.
#[derive(Default)]
struct Digested(u64);

impl Hasher for Digested {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| hash.rotate_left(8) ^ u64::from(byte));
    }

    fn write_u64(&mut self, digest: u64) {
        self.0 = digest;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
