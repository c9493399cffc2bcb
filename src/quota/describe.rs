//! The quotas whose entities match a filter (KIP-546).

use std::collections::BTreeMap;

use klamm_protocol::messages::quota_names::{CLIENT_ID, IP, USER};
use klamm_protocol::messages::{
    DescribeClientQuotasEntry, DescribeClientQuotasRequest, QuotaEntityPart, QuotaFilterComponent, QuotaValue,
};
use klamm_protocol::{ErrorCode, Refusal};

use crate::Stored;

const MATCH_NAME: i8 = 0;
const MATCH_DEFAULT: i8 = 1;
/// Any name, or the default.
const MATCH_ANY: i8 = 2;

pub fn describe<'a>(
    request: &DescribeClientQuotasRequest,
    stored: impl Iterator<Item = Stored<'a>>,
) -> Result<Vec<DescribeClientQuotasEntry>, Refusal> {
    let filter = &request.components;
    check(filter)?;
    let mut matching = BTreeMap::<_, Vec<_>>::new();
    for (entity, key, value) in stored {
        let has = |wanted: &QuotaFilterComponent| {
            let part = entity.iter().find(|(kind, _)| *kind == wanted.entity_type);
            part.is_some_and(|(_, name)| wanted.match_type == MATCH_ANY || *name == wanted.r#match)
        };
        if filter.iter().all(has) && (!request.strict || entity.len() == filter.len()) {
            matching.entry(entity).or_default().push(QuotaValue { key: key.to_owned(), value });
        }
    }
    let part = |(entity_type, entity_name)| QuotaEntityPart { entity_type, entity_name };
    let entries = matching.into_iter().map(|(entity, values)| DescribeClientQuotasEntry {
        entity: entity.iter().cloned().map(part).collect(),
        values,
    });
    Ok(entries.collect())
}

/// No type may come twice, so a filter that passes is short.
fn check(filter: &[QuotaFilterComponent]) -> Result<(), Refusal> {
    let invalid = |message: String| Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
    for (index, QuotaFilterComponent { entity_type, match_type, r#match }) in filter.iter().enumerate() {
        if ![USER, CLIENT_ID, IP].contains(&entity_type.as_str()) {
            let code = if entity_type.is_empty() {
                ErrorCode::INVALID_REQUEST
            } else {
                ErrorCode::UNSUPPORTED_VERSION
            };
            let shown = &entity_type[..entity_type.floor_char_boundary(100)];
            let message =
                format!("Quotas are for a {USER}, a {CLIENT_ID} or an {IP}, and not for {shown:?}.");
            return Err(Refusal::new(code, message));
        }
        if filter[..index].iter().any(|earlier| earlier.entity_type == *entity_type) {
            return invalid(format!("The filter has {entity_type} more than once."));
        }
        match (*match_type, r#match) {
            (MATCH_NAME, Some(_)) | (MATCH_DEFAULT | MATCH_ANY, None) => {}
            (MATCH_NAME, None) => return invalid(format!("An exact match for {entity_type} needs a name.")),
            (MATCH_DEFAULT | MATCH_ANY, Some(_)) => {
                return invalid(format!("Only an exact match for {entity_type} can have a name."));
            }
            (other, _) => return invalid(format!("There is no match type {other}.")),
        }
    }
    if filter.len() > 1 && filter.iter().any(|component| component.entity_type == IP) {
        return invalid(format!("A filter for an {IP} cannot have a {USER} or a {CLIENT_ID} too."));
    }
    Ok(())
}
