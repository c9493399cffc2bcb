//! `klamm produce` and `klamm consume`, and the JSON in which one can feed the other.

mod consume;
mod produce;
mod producer;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
pub use consume::Consume;
use klamm_protocol::batch::{Record, RecordHeader};
pub use produce::Produce;
use serde_json::{Value, json};

/// Text as a string, and other bytes as `{"base64": "..."}`.
pub fn bytes_to_json(bytes: Option<&Bytes>) -> Value {
    match bytes.map(|bytes| (str::from_utf8(bytes), bytes)) {
        None => Value::Null,
        Some((Ok(text), _)) => text.into(),
        Some((Err(_), bytes)) => json!({"base64": STANDARD.encode(bytes)}),
    }
}

fn bytes_from_json(value: &Value) -> Result<Option<Bytes>, &'static str> {
    let encoded = value.get("base64").and_then(Value::as_str).and_then(|text| STANDARD.decode(text).ok());
    match (value, encoded) {
        (Value::Null, _) => Ok(None),
        (Value::String(text), _) => Ok(Some(text.clone().into())),
        (_, Some(bytes)) => Ok(Some(bytes.into())),
        _ => Err("a key or a value is a string, null or {\"base64\": \"...\"}"),
    }
}

pub fn record_to_json(record: &Record) -> Value {
    let header = |it: &RecordHeader| json!({"key": bytes_to_json(Some(&it.key)), "value": bytes_to_json(it.value.as_ref())});
    json!({
        "offset": record.offset.0, "timestamp": record.timestamp, "key": bytes_to_json(record.key.as_ref()),
        "value": bytes_to_json(record.value.as_ref()), "headers": Value::from_iter(record.headers.iter().map(header)),
    })
}
