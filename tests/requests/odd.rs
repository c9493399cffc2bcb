//! Values that a careless client would send.

use bytes::Bytes;
use klamm_protocol::codec::{FieldSchema, Tree, Type};
use klamm_protocol::{ApiKey as K, Uuid};

use crate::dice::Dice;
use crate::{Listener, Oddity, Scene, Step};

/// A value within a request.
struct Spot {
    path: String,
    /// The position of each field or entry on the way to it.
    way: Vec<usize>,
    ty: Type,
    is_nullable: bool,
}

/// Gives one of the request's values an odd one.
pub(crate) fn twist(
    step: &Step,
    scene: &Scene,
    is_wild: bool,
    request: &mut Tree,
    dice: &mut Dice,
) -> Option<Oddity> {
    let mut spots = Vec::new();
    find_spots(step.api.request.schema.fields, request, step.version, ("", &[]), &mut spots);
    spots.retain(|spot| !is_sacred(step, &spot.path, is_wild));
    let Spot { path, way, ty, is_nullable } = spots.get(dice.below(spots.len().max(1)))?;
    let value = way.iter().fold(request, |tree, &index| match tree {
        Tree::Struct(fields) => &mut fields[index].1,
        Tree::List(entries) => &mut entries[index],
        _ => unreachable!("the way leads through structs and lists"),
    });
    let mut choices = match (*ty, &*value) {
        (Type::Bool, Tree::Bool(usual)) => vec![Tree::Bool(!usual)],
        (Type::Float64, _) => [0.0, -1.0, 0.5, 1e300, f64::INFINITY, f64::NAN].map(Tree::Float).into(),
        (Type::Uuid, _) => [0, 1, 0xbad << 64].map(|id| Tree::Text(Uuid(id).to_string())).into(),
        (Type::String, _) => texts(step.api.key, scene, is_wild).into_iter().map(Tree::Text).collect(),
        (Type::Bytes | Type::Records, _) => {
            [&b""[..], b"junk"].map(|it| Tree::Bytes(Bytes::from_static(it))).into()
        }
        (Type::Array(_), Tree::List(usual)) => {
            vec![Tree::List(Vec::new()), Tree::List([&usual[..], usual].concat())]
        }
        (Type::Array(_), _) => vec![Tree::List(Vec::new())],
        (_, &Tree::Whole(usual)) => numbers(*ty, path, usual, is_wild).into_iter().map(Tree::Whole).collect(),
        _ => Vec::new(),
    };
    choices.extend(is_nullable.then_some(Tree::Null));
    choices.retain(|choice| choice != value);
    *value = choices.get(dice.below(choices.len().max(1)))?.clone();
    Some(Oddity { path: path.clone(), value: value.clone() })
}

fn find_spots(
    fields: &[FieldSchema],
    tree: &Tree,
    version: i16,
    (path, way): (&str, &[usize]),
    spots: &mut Vec<Spot>,
) {
    let Tree::Struct(values) = tree else { return };
    for (index, (name, value)) in values.iter().enumerate() {
        let field = fields.iter().find(|field| field.name == *name).expect("the schema has the field");
        let (path, mut way) =
            (format!("{path}.{name}").trim_start_matches('.').to_owned(), [way, &[index]].concat());
        let is_nullable = field.nullable.contains(version);
        spots.push(Spot { path: path.clone(), way: way.clone(), ty: field.ty, is_nullable });
        match (field.ty, value) {
            (Type::Struct(fields), _) => find_spots(fields, value, version, (&path, &way), spots),
            (Type::Array(&ty), Tree::List(entries)) if !entries.is_empty() => {
                way.push(entries.len() - 1);
                match ty {
                    Type::Struct(fields) => {
                        find_spots(fields, &entries[entries.len() - 1], version, (&path, &way), spots)
                    }
                    _ => spots.push(Spot { path, way, ty, is_nullable: false }),
                }
            }
            _ => {}
        }
    }
}

/// A controller trusts its peers. With another value here it would rightly step down, or change the cluster for good.
fn is_sacred(step: &Step, path: &str, is_wild: bool) -> bool {
    let name = path.rsplit('.').next().unwrap_or(path);
    match step.api.key {
        K::VOTE | K::BEGIN_QUORUM_EPOCH | K::END_QUORUM_EPOCH => {
            matches!(name, "replica_epoch" | "leader_epoch")
        }
        // Kafka's controller resigns or exits over these.
        _ if !is_wild && (path.starts_with("listeners") || path.starts_with("leader_endpoints")) => true,
        K::BROKER_REGISTRATION | K::CONTROLLER_REGISTRATION if !is_wild && path.starts_with("features") => {
            true
        }
        K::BROKER_HEARTBEAT => name == "want_fence",
        K::UPDATE_FEATURES => matches!(name, "validate_only" | "allow_downgrade"),
        K::BROKER_REGISTRATION | K::CONTROLLER_REGISTRATION => matches!(name, "broker_id" | "controller_id"),
        K::ALTER_CLIENT_QUOTAS => name == "value" && step.twists.len() > 1,
        K::FETCH => step.listener == Listener::Controller && name == "partitions",
        _ => false,
    }
}

fn texts(key: K, scene: &Scene, is_wild: bool) -> Vec<String> {
    let long = |length: usize| scene.name(&"x".repeat(length - scene.tag.len()));
    let mut texts =
        vec![String::new(), scene.name("unknown"), scene.name(" a/b:é(* "), long(250), scene.topic()];
    if matches!(key, K::PRODUCE | K::METADATA | K::CREATE_TOPICS | K::DELETE_RECORDS) {
        texts.push("__cluster_metadata".to_owned());
    }
    if is_wild {
        texts.extend([long(i16::MAX as usize), "\0".to_owned(), "..".to_owned(), "-1".to_owned()]);
    }
    texts
}

fn numbers(ty: Type, path: &str, usual: i64, is_wild: bool) -> Vec<i64> {
    let most = match ty {
        Type::Int8 => i8::MAX.into(),
        Type::Int16 | Type::Uint16 => i16::MAX.into(),
        Type::Int32 => i32::MAX.into(),
        _ => i64::MAX,
    };
    let is_timer = ["timeout_ms", "period_ms", "lifetime_ms", "time_ms", "duration_filter"]
        .iter()
        .any(|it| path.ends_with(it));
    match path {
        // Nothing would answer it.
        "acks" => vec![2, -2, most],
        // Kafka's controller resigns over a large one.
        "topics.count" if !is_wild => vec![-1, 0, 1, 2],
        // Kafka's controller resigns over any other.
        "resources.configs.config_operation" if !is_wild => vec![0, 1, 2, 3],
        _ if is_timer && !is_wild => vec![-2, -most - 1, most],
        _ => vec![
            -1,
            0,
            1,
            2,
            7,
            -2,
            usual.saturating_sub(1),
            usual.saturating_add(1).min(most),
            most,
            -most - 1,
        ],
    }
}
