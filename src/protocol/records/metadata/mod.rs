//! The records of the metadata log (KIP-631).
//!
//! A value is three unsigned varints (frame version, record type, record version) and then the body.

mod cluster;
mod nodes;
mod security;
mod topics;

use bytes::Bytes;
pub use cluster::*;
pub use nodes::*;
pub use security::*;
pub use topics::*;

use crate::codec::{Codec, DecodeError, Message, Reader, Schema, Writer};

const FRAME_VERSION: u32 = 1;

macro_rules! metadata_records {
    ($($id:literal: $variant:ident($record:ident),)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum MetadataRecord {
            $($variant($record),)*
        }

        $(impl From<$record> for MetadataRecord {
            fn from(record: $record) -> Self {
                Self::$variant(record)
            }
        })*

        impl MetadataRecord {
            /// The name of the record's type.
            pub fn name(&self) -> &'static str {
                self.schema().name
            }

            pub fn schema(&self) -> &'static Schema {
                match self {
                    $(Self::$variant(_) => $record::SCHEMA,)*
                }
            }

            /// The value to store. The cluster's `metadata.version` decides `version`.
            pub fn encode(&self, version: i16) -> Bytes {
                match self {
                    $(Self::$variant(record) => encode_framed($id, record, version),)*
                }
            }

            fn decode_body(id: u32, reader: &mut Reader, version: i16) -> Result<Self, DecodeError> {
                match id {
                    $($id => $record::decode(reader, version).map(Self::$variant),)*
                    _ => Err(DecodeError::RecordType(id)),
                }
            }
        }

        pub(super) const CODECS: &[Codec] = &[$(Codec::of::<$record>()),*];
    };
}

metadata_records! {
    0: RegisterBroker(RegisterBrokerRecord),
    1: UnregisterBroker(UnregisterBrokerRecord),
    2: Topic(TopicRecord),
    3: Partition(PartitionRecord),
    4: Config(ConfigRecord),
    5: PartitionChange(PartitionChangeRecord),
    7: FenceBroker(FenceBrokerRecord),
    8: UnfenceBroker(UnfenceBrokerRecord),
    9: RemoveTopic(RemoveTopicRecord),
    10: DelegationToken(DelegationTokenRecord),
    11: UserScramCredential(UserScramCredentialRecord),
    12: FeatureLevel(FeatureLevelRecord),
    14: ClientQuota(ClientQuotaRecord),
    15: ProducerIds(ProducerIdsRecord),
    17: BrokerRegistrationChange(BrokerRegistrationChangeRecord),
    18: AccessControlEntry(AccessControlEntryRecord),
    19: RemoveAccessControlEntry(RemoveAccessControlEntryRecord),
    20: NoOp(NoOpRecord),
    21: ZkMigration(ZkMigrationRecord),
    22: RemoveUserScramCredential(RemoveUserScramCredentialRecord),
    23: BeginTransaction(BeginTransactionRecord),
    24: EndTransaction(EndTransactionRecord),
    25: AbortTransaction(AbortTransactionRecord),
    26: RemoveDelegationToken(RemoveDelegationTokenRecord),
    27: RegisterController(RegisterControllerRecord),
    28: ClearElr(ClearElrRecord),
}

impl MetadataRecord {
    /// Reads a stored value, and gives the version in which it was written.
    pub fn decode(value: Bytes) -> Result<(Self, i16), DecodeError> {
        let mut reader = Reader::new(value);
        let as_version = |number: u32| i16::try_from(number).unwrap_or(i16::MAX);
        let frame = reader.unsigned_varint()?;
        if frame != FRAME_VERSION {
            return Err(DecodeError::Version {
                message: "a metadata record's frame",
                version: as_version(frame),
            });
        }
        let (id, version) = (reader.unsigned_varint()?, as_version(reader.unsigned_varint()?));
        Ok((Self::decode_body(id, &mut reader, version)?, version))
    }
}

fn encode_framed(id: u32, record: &impl Message, version: i16) -> Bytes {
    let mut writer = Writer::new();
    for number in [FRAME_VERSION, id, version.unsigned_abs().into()] {
        writer.unsigned_varint(number);
    }
    record.encode(&mut writer, version);
    writer.into_bytes()
}
