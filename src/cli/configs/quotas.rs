//! Quotas, whose layers are the entities that can apply to a client.

use clap::Args;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::quota_names::{CLIENT_ID, IP, USER};
use klamm_protocol::messages::{
    AlterClientQuotasEntry, AlterClientQuotasRequest, DescribeClientQuotasRequest, QuotaEntityPart, QuotaOp,
};
use serde_json::{Map, json};

use super::check_lengths;
use crate::client::{Cluster, Options, Setback};
use crate::failure::Failure;
use crate::output::table;

const DEFAULT: &str = "<default>";

#[derive(Args)]
pub(super) struct Client {
    /// A user's quotas, or with '<default>' those of any user
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// The same for a client id. It can go with --user
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The same for an address
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["user", "client_id"])]
    ip: Option<String>,
}

impl Client {
    pub fn entity(&self) -> Vec<QuotaEntityPart> {
        let parts = [(USER, &self.user), (CLIENT_ID, &self.client_id), (IP, &self.ip)].into_iter();
        let part = |(kind, name): (&str, &Option<String>)| {
            let name = name.clone()?;
            Some(QuotaEntityPart {
                entity_type: kind.to_owned(),
                entity_name: (name != DEFAULT).then_some(name),
            })
        };
        parts.filter_map(part).collect()
    }
}

/// Lower goes first: a name before the default, and the default before an entity that lacks the type.
fn precedence(entity: &[QuotaEntityPart]) -> [u8; 3] {
    [USER, CLIENT_ID, IP].map(|kind| {
        entity
            .iter()
            .find(|part| part.entity_type == kind)
            .map_or(2, |part| part.entity_name.is_none().into())
    })
}

/// For each key, the quotas that could apply to `client`, with the one that does first.
pub(super) async fn show(
    cluster: &mut Cluster,
    options: &Options,
    client: &Client,
    keys: &[String],
) -> Result<(), Failure> {
    let response = cluster.ask_any(&DescribeClientQuotasRequest::default()).await?;
    Setback::check(response.error_code, response.error_message.as_deref(), "describe the quotas")?;
    let wanted = client.entity();
    let applies = |part: &QuotaEntityPart| {
        let fits = |own: &QuotaEntityPart| {
            own == part || own.entity_type == part.entity_type && part.entity_name.is_none()
        };
        wanted.is_empty() || wanted.iter().any(fits)
    };
    let entries = response.entries.iter().flatten().filter(|entry| entry.entity.iter().all(applies));
    let mut quotas =
        Vec::from_iter(entries.flat_map(|entry| entry.values.iter().map(|it| (it, &entry.entity))));
    quotas.retain(|(quota, _)| keys.is_empty() || keys.contains(&quota.key));
    quotas.sort_by_key(|(quota, entity)| (&quota.key, precedence(entity)));
    let json = quotas.iter().map(|(quota, entity)| {
        let entity: Map<_, _> =
            entity.iter().map(|it| (it.entity_type.clone(), json!(it.entity_name))).collect();
        json!({"key": quota.key, "value": quota.value, "entity": entity})
    });
    options.print(&json.collect(), || {
        let rows = quotas.iter().map(|(quota, entity)| {
            let parts = entity
                .iter()
                .map(|it| format!("{}={}", it.entity_type, it.entity_name.as_deref().unwrap_or(DEFAULT)));
            [quota.key.clone(), quota.value.to_string(), Vec::from_iter(parts).join(" ")]
        });
        table(["KEY", "VALUE", "FOR"], rows)
    })
}

pub(super) async fn alter(
    cluster: &mut Cluster,
    client: &Client,
    changes: &[(&str, Option<&str>)],
) -> Result<(), Failure> {
    let mut ops = Vec::new();
    for &(key, value) in changes {
        let number = value.map_or(Some(0.0), |text| text.trim().parse().ok());
        let number = number.ok_or_else(|| Failure::usage(format!("{key:?}: a quota is a number")))?;
        ops.push(QuotaOp { key: key.to_owned(), value: number, remove: value.is_none() });
    }
    let entity = client.entity();
    check_lengths(entity.iter().filter_map(|part| part.entity_name.as_ref()))?;
    let request = AlterClientQuotasRequest {
        entries: vec![AlterClientQuotasEntry { entity, ops }],
        validate_only: false,
    };
    let result = cluster.ask_any(&request).await?.entries.pop();
    let (code, message) =
        result.map_or((ErrorCode::UNKNOWN_SERVER_ERROR, None), |it| (it.error_code, it.error_message));
    Ok(Setback::check(code, message.as_deref(), "change the quotas")?)
}
