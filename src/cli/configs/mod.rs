//! `klamm configs`: the settings of topics, brokers and groups, and quotas.

mod quotas;

use clap::{Args, Subcommand};
use klamm_config::{MAX_VALUE_BYTES, ResourceKind, Source};
use klamm_protocol::NodeId;
use klamm_protocol::codec::Request;
use klamm_protocol::messages::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResourceResult,
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResource, IncrementalAlterableConfig,
};
use quotas::Client;
use serde_json::{Value, json};

use crate::client::{Cluster, Options, Setback};
use crate::failure::Failure;
use crate::output::{list, safe, table};
use crate::settings;

const EXAMPLES: &str = "\
Examples:
  klamm configs get --topic events retention.ms
  klamm configs set --cluster num.io.threads=16
  klamm configs set --user alice producer_byte_rate=1048576
  klamm configs unset --broker 2 log.cleaner.threads
  klamm configs get --quotas";

/// Show and change settings and quotas on a running cluster
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Configs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Action {
    /// Show values, each with the layers that it hides
    #[command(
        after_help = "Examples:\n  klamm configs get --broker 1\n  klamm configs get --topic events --all"
    )]
    Get {
        #[command(flatten)]
        subject: Subject,
        /// Only these [default: all that differ from the built-in defaults]
        keys: Vec<String>,
        /// Also those that have their defaults
        #[arg(long)]
        all: bool,
        /// Every quota of the cluster
        #[arg(long, conflicts_with_all = ["resource", "Client"])]
        quotas: bool,
    },
    /// Set values, all or none
    #[command(
        after_help = "Examples:\n  klamm configs set --topic events retention.ms=3600000 cleanup.policy=compact,delete"
    )]
    Set {
        #[command(flatten)]
        subject: Subject,
        /// The settings and their new values
        #[arg(required = true, value_name = "KEY=VALUE")]
        values: Vec<String>,
    },
    /// Remove values, so that the next layer counts
    #[command(after_help = "Examples:\n  klamm configs unset --topic events retention.ms")]
    Unset {
        #[command(flatten)]
        subject: Subject,
        /// The settings to remove
        #[arg(required = true)]
        keys: Vec<String>,
    },
}

#[derive(Args)]
struct Subject {
    /// A topic's settings
    #[arg(long, group = "resource", conflicts_with = "Client", value_name = "NAME")]
    topic: Option<String>,
    /// One broker's settings
    #[arg(long, group = "resource", conflicts_with = "Client", value_name = "ID")]
    broker: Option<u32>,
    /// The defaults for all brokers
    #[arg(long, group = "resource", conflicts_with = "Client")]
    cluster: bool,
    /// A consumer group's settings
    #[arg(long, group = "resource", conflicts_with = "Client", value_name = "ID")]
    group: Option<String>,
    /// One broker's log levels
    #[arg(long, group = "resource", conflicts_with = "Client", value_name = "ID")]
    loggers: Option<u32>,
    #[command(flatten)]
    client: Client,
}

impl Subject {
    /// `None` for a client, whose settings are quotas.
    fn resource(&self) -> Result<Option<(ResourceKind, String)>, Failure> {
        let of = |kind, name: Option<String>| name.map(|name| (kind, name));
        let resource = of(ResourceKind::Topic, self.topic.clone())
            .or(of(ResourceKind::Broker, self.broker.map(|id| id.to_string())))
            .or(of(ResourceKind::Broker, self.cluster.then(String::new)))
            .or(of(ResourceKind::Group, self.group.clone()))
            .or(of(ResourceKind::Logger, self.loggers.map(|id| id.to_string())));
        if resource.is_none() && self.client.entity().is_empty() {
            let flags = "--topic, --broker, --cluster, --group, --loggers, --user, --client-id or --ip";
            return Err(Failure::usage(format!("say whose settings, with {flags}")));
        }
        check_lengths(resource.iter().map(|(_, name)| name))?;
        Ok(resource)
    }
}

impl Configs {
    pub async fn run(self) -> Result<(), Failure> {
        let options = &self.options;
        let (subject, changes): (_, Vec<(&str, Option<&str>)>) = match &self.action {
            Action::Get { subject, keys, all, quotas } => {
                let resource = if *quotas { None } else { subject.resource()? };
                check_lengths(keys)?;
                let cluster = &mut Cluster::connect(options).await?;
                return match resource {
                    Some((kind, name)) => show(cluster, options, (kind, &name), keys, *all).await,
                    None => quotas::show(cluster, options, &subject.client, keys).await,
                };
            }
            Action::Set { subject, values } => {
                let pairs = settings::pairs("setting", values)?.into_iter();
                (subject, pairs.map(|(key, value)| (key.trim(), Some(value))).collect())
            }
            Action::Unset { subject, keys } => (subject, keys.iter().map(|key| (key.trim(), None)).collect()),
        };
        check_lengths(changes.iter().flat_map(|&(key, value)| [key, value.unwrap_or_default()]))?;
        let (resource, cluster) = (subject.resource()?, &mut Cluster::connect(options).await?);
        if let (Action::Unset { .. }, Some((kind, name))) = (&self.action, &resource) {
            check_are_set(cluster, (*kind, name), &changes).await?;
        }
        match resource {
            Some((kind, name)) => alter(cluster, kind, &name, &changes).await?,
            None => quotas::alter(cluster, &subject.client, &changes).await?,
        }
        let keys = Vec::from_iter(changes.iter().map(|(key, _)| key));
        options.print(&json!({"changed": keys}), || format!("Changed {}.\n", safe(&list(&keys))))
    }
}

/// A cluster removes any key without a word, so a misspelt one would pass for removed.
async fn check_are_set(
    cluster: &mut Cluster,
    (kind, name): (ResourceKind, &str),
    removals: &[(&str, Option<&str>)],
) -> Result<(), Failure> {
    let found = describe(cluster, kind, name, None).await?;
    match removals.iter().find(|(key, _)| found.iter().all(|it| it.name != *key)) {
        Some((key, _)) => Err(Failure::failed(format!("{key:?} is not set for {}", title(kind, name)))),
        None => Ok(()),
    }
}

/// The protocol has no room for a longer string.
pub fn check_lengths(texts: impl IntoIterator<Item: AsRef<str>>) -> Result<(), Failure> {
    match texts.into_iter().any(|text| text.as_ref().len() > MAX_VALUE_BYTES) {
        true => Err(Failure::usage(format!("a name or a value may have at most {MAX_VALUE_BYTES} bytes"))),
        false => Ok(()),
    }
}

fn title(kind: ResourceKind, name: &str) -> String {
    match kind {
        ResourceKind::Broker if name.is_empty() => "the cluster".to_owned(),
        ResourceKind::Broker | ResourceKind::Logger => format!("broker {name}"),
        ResourceKind::Topic => format!("topic {name:?}"),
        ResourceKind::Group | ResourceKind::ClientMetrics => format!("group {name:?}"),
    }
}

/// A broker alone answers for its own settings.
async fn ask_about<R: Request>(
    cluster: &mut Cluster,
    (kind, name): (ResourceKind, &str),
    request: &R,
) -> Result<R::Response, Setback> {
    match name.parse().ok().filter(|_| matches!(kind, ResourceKind::Broker | ResourceKind::Logger)) {
        Some(id) => cluster.ask(NodeId(id), request).await,
        None => cluster.ask_any(request).await,
    }
}

pub fn wanted(kind: ResourceKind, name: &str, keys: Option<Vec<String>>) -> DescribeConfigsResource {
    DescribeConfigsResource {
        resource_type: kind as i8,
        resource_name: name.to_owned(),
        configuration_keys: keys,
    }
}

pub async fn describe(
    cluster: &mut Cluster,
    kind: ResourceKind,
    name: &str,
    keys: Option<Vec<String>>,
) -> Result<Vec<DescribeConfigsResourceResult>, Setback> {
    let request = DescribeConfigsRequest {
        resources: vec![wanted(kind, name, keys)],
        include_synonyms: true,
        ..Default::default()
    };
    let result = ask_about(cluster, (kind, name), &request).await?.results.pop().unwrap_or_default();
    let what = format!("describe {}", title(kind, name));
    Setback::check(result.error_code, result.error_message.as_deref(), what).map(|()| result.configs)
}

/// A value of `None` removes its key.
pub async fn alter(
    cluster: &mut Cluster,
    kind: ResourceKind,
    name: &str,
    changes: &[(&str, Option<&str>)],
) -> Result<(), Setback> {
    let configs = changes.iter().map(|&(key, value)| IncrementalAlterableConfig {
        name: key.to_owned(),
        config_operation: value.is_none().into(),
        value: value.map(str::to_owned),
    });
    let resource = IncrementalAlterConfigsResource {
        resource_type: kind as i8,
        resource_name: name.to_owned(),
        configs: configs.collect(),
    };
    let request = IncrementalAlterConfigsRequest { resources: vec![resource], validate_only: false };
    ask_about(cluster, (kind, name), &request).await?.responses.iter().try_for_each(|result| {
        let what = format!("change the settings of {}", title(kind, name));
        Setback::check(result.error_code, result.error_message.as_deref(), what)
    })
}

async fn show(
    cluster: &mut Cluster,
    options: &Options,
    (kind, name): (ResourceKind, &str),
    keys: &[String],
    all: bool,
) -> Result<(), Failure> {
    let mut found = describe(cluster, kind, name, (!keys.is_empty()).then(|| keys.to_vec())).await?;
    if let Some(key) = keys.iter().find(|&key| found.iter().all(|it| it.name != *key)) {
        return Err(Failure::failed(format!("{} has no setting {key:?}", title(kind, name))));
    }
    found.retain(|it| all || !keys.is_empty() || it.config_source != Source::Default as i8);
    found.sort_by(|one, other| one.name.cmp(&other.name));
    let json = found.iter().map(|it| {
        let layers = it
            .synonyms
            .iter()
            .map(|it| json!({"key": it.name, "value": it.value, "layer": layer(it.source)}));
        json!({
            "key": it.name, "value": it.value, "layer": layer(it.config_source), "sensitive": it.is_sensitive,
            "read_only": it.read_only, "layers": Value::from_iter(layers),
        })
    });
    options.print(&json.collect(), || {
        let rows = found.iter().flat_map(|setting| {
            let shown = |value: &Option<String>| match value {
                _ if setting.is_sensitive => "(hidden)".to_owned(),
                value => value.clone().unwrap_or_else(|| "(none)".to_owned()),
            };
            let own = [setting.name.clone(), shown(&setting.value), layer(setting.config_source).to_owned()];
            let is_own = |nth, key: &String| nth == 0 && *key == setting.name;
            let others = setting.synonyms.iter().enumerate().filter(move |(nth, it)| !is_own(*nth, &it.name));
            let others = others.map(move |(_, it)| {
                [format!("  {}", it.name), shown(&it.value), layer(it.source).to_owned()]
            });
            [own].into_iter().chain(others)
        });
        table(["KEY", "VALUE", "LAYER"], rows)
    })
}

fn layer(source: i8) -> &'static str {
    let names = ["topic", "broker", "cluster", "file", "default", "logger", "subscription", "group"];
    usize::try_from(source).ok().and_then(|number| names.get(number.checked_sub(1)?)).unwrap_or(&"unknown")
}
