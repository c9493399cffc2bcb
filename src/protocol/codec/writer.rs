//! Writing primitives, with gaps for records that stay in their files.

use bytes::Bytes;

/// Most replies fit, so they take one allocation.
const INITIAL_CAPACITY: usize = 128;

/// Where the bytes of a [`Records::Spliced`](super::Records::Spliced) belong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Splice {
    /// They go before the encoded byte at this index.
    pub position: usize,
    pub slot: usize,
    pub len: usize,
}

#[derive(Debug)]
pub struct Writer {
    bytes: Vec<u8>,
    splices: Vec<Splice>,
}

impl Default for Writer {
    fn default() -> Self {
        Self::new()
    }
}

impl Writer {
    pub fn new() -> Self {
        Self { bytes: Vec::with_capacity(INITIAL_CAPACITY), splices: Vec::new() }
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn unsigned_varint(&mut self, mut value: u32) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    /// # Panics
    /// If the message has spliced records, which only [`into_parts`](Self::into_parts) can describe.
    pub fn into_bytes(self) -> Bytes {
        assert!(self.splices.is_empty(), "spliced records cannot be flattened");
        self.bytes.into()
    }

    pub fn into_parts(self) -> (Vec<u8>, Vec<Splice>) {
        (self.bytes, self.splices)
    }

    pub(crate) fn splice(&mut self, slot: usize, len: usize) {
        self.splices.push(Splice { position: self.bytes.len(), slot, len });
    }

    pub(crate) fn tagged(&mut self, tag: u32, put: impl FnOnce(&mut Self)) {
        let mut field = Self::new();
        put(&mut field);
        let field = field.into_bytes();
        self.unsigned_varint(tag);
        self.unsigned_varint(field.len() as u32);
        self.raw(&field);
    }
}
