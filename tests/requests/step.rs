//! One request of an episode.

use std::fmt;

use bytes::Bytes;
use klamm_protocol::ApiKey;
use klamm_protocol::codec::{DecodeError, Message, Reader, Tree, Type, Writer};
use klamm_protocol::messages::{APIS, ApiCodecs, RequestHeader, ResponseHeader};

use crate::dice::Dice;
use crate::episode::Listener;
use crate::{Scene, encode, odd, usual};

#[derive(Clone, Debug)]
pub struct Step {
    pub api: &'static ApiCodecs,
    pub version: i16,
    pub listener: Listener,
    /// Picks among the usual values.
    pub(crate) variety: Vec<u8>,
    /// Each picks a field, and its odd value.
    pub(crate) twists: Vec<Vec<u8>>,
}

/// A step's request, for one scene.
pub struct Asked {
    pub request: Tree,
    pub oddities: Vec<Oddity>,
    /// Its header and body.
    pub payload: Bytes,
}

#[derive(Clone, Debug)]
pub struct Oddity {
    /// The names of the fields that lead to it, with dots between them.
    pub path: String,
    pub value: Tree,
}

impl Step {
    /// With the first of each field's usual values.
    pub fn plain(key: ApiKey, version: i16, listener: Listener) -> Self {
        let api = APIS.iter().find(|api| api.key == key).expect("the API has a schema");
        Self { api, version, listener, variety: Vec::new(), twists: Vec::new() }
    }

    /// A `wild` request may also have values that start a race with a timer, or that cost much.
    pub fn ask(&self, scene: &Scene, is_wild: bool) -> Asked {
        let (schema, version) = (self.api.request.schema, self.version);
        let mut request = usual::request(self, scene, Dice::new(&self.variety));
        let twist = |twist: &Vec<u8>| odd::twist(self, scene, is_wild, &mut request, &mut Dice::new(twist));
        let oddities = self.twists.iter().filter_map(twist).collect();

        let header = RequestHeader {
            request_api_key: self.api.key,
            request_api_version: version,
            correlation_id: 1,
            client_id: Some("episode".into()),
        };
        let mut writer = Writer::new();
        header.encode(&mut writer, 1 + i16::from(schema.flexible.contains(version)));
        encode::put(Type::Struct(schema.fields), &request, &mut writer, schema.format(version));
        Asked { request, oddities, payload: writer.into_bytes() }
    }

    /// # Panics
    /// If bytes follow the response.
    pub fn read(&self, payload: Bytes) -> Result<Tree, DecodeError> {
        let (schema, mut reader) = (self.api.response.schema, Reader::new(payload));
        let is_flexible = schema.flexible.contains(self.version) && self.api.key != ApiKey::API_VERSIONS;
        ResponseHeader::decode(&mut reader, is_flexible.into())?;
        let response = schema.read(&mut reader, self.version)?;
        assert_eq!(reader.remaining(), 0, "bytes follow the response to {self}");
        Ok(response)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} v{} to the {:?}", self.api.key, self.version, self.listener)
    }
}
