//! From a plan to its lines, without what goes without saying.

use std::fmt::{self, Write};
use std::time::Duration;

use klamm_runtime::sim::{Conditions, Delay};

use super::read::FATES;
use super::words::Time;
use super::{Script, defaults};
use crate::plan::{ClientKind, ClientSpec, Cluster, NodeSpec, Plan, Settings, TopicSpec};

/// ` key=value`, unless that is the default.
pub(super) fn option<T: PartialEq + fmt::Display>(
    f: &mut impl Write,
    key: &str,
    value: T,
    default: T,
) -> fmt::Result {
    if value == default { Ok(()) } else { write!(f, " {key}={value}") }
}

/// A line, unless that is the default.
fn statement<T: PartialEq + fmt::Display>(
    f: &mut impl Write,
    keyword: &str,
    value: T,
    default: T,
) -> fmt::Result {
    if value == default { Ok(()) } else { writeln!(f, "{keyword} {value}") }
}

/// A line, unless it would have no options.
fn options(f: &mut impl Write, start: &str, write: impl FnOnce(&mut String) -> fmt::Result) -> fmt::Result {
    let mut options = String::new();
    write(&mut options)?;
    if options.is_empty() { Ok(()) } else { writeln!(f, "{start}{options}") }
}

fn settings(f: &mut impl Write, settings: &Settings) -> fmt::Result {
    settings.iter().try_for_each(|(key, value)| write!(f, " {key}={value}"))
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.mutation.name().map_or(Ok(()), |name| writeln!(f, "mutant {name}"))?;
        self.plan.fmt(f)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            seed,
            scenario,
            profile,
            buggify,
            length,
            hardware,
            cluster,
            topics,
            clients,
            steps,
            frozen,
        } = self;
        let usual = defaults::plan();
        statement(f, "seed", *seed, usual.seed)?;
        statement(f, "scenario", *scenario, usual.scenario)?;
        statement(f, "profile", *profile, usual.profile)?;
        if *buggify {
            writeln!(f, "buggify")?;
        }
        statement(f, "length", Time(*length), Time(defaults::length(steps)))?;
        write_hardware(f, hardware, &usual.hardware)?;
        write_cluster(f, cluster, &usual.cluster)?;
        if *topics != defaults::topics(cluster) {
            topics.iter().try_for_each(|topic| write_topic(f, topic, cluster))?;
        }
        if clients.is_empty() {
            writeln!(f, "client none")?;
        } else if *clients != defaults::clients(topics) {
            clients.iter().try_for_each(|client| write_client(f, client))?;
        }
        steps.iter().try_for_each(|step| writeln!(f, "{step}"))?;
        frozen.iter().try_for_each(|fault| writeln!(f, "finally {fault}"))
    }
}

fn write_hardware(f: &mut impl Write, hardware: &Conditions, usual: &Conditions) -> fmt::Result {
    let Conditions {
        network,
        disk,
        socket_buffer,
        short_io_one_in,
        cold_read_one_in,
        open_file_limit,
        loses_all_unsynced,
    } = *hardware;
    let ms = |ms| Time(Duration::from_millis(ms));
    for (start, delay, usual) in [("delay network", network, usual.network), ("delay disk", disk, usual.disk)]
    {
        let Delay { usual_max_ms, rare_max_ms, rare_one_in } = delay;
        options(f, start, |f| {
            option(f, "usual", ms(usual_max_ms), ms(usual.usual_max_ms))?;
            option(f, "rare", ms(rare_max_ms), ms(usual.rare_max_ms))?;
            option(f, "one-in", rare_one_in, usual.rare_one_in)
        })?;
    }
    options(f, "hardware", |f| {
        option(f, "socket-buffer", socket_buffer, usual.socket_buffer)?;
        option(f, "short-io-one-in", short_io_one_in, usual.short_io_one_in)?;
        option(f, "cold-read-one-in", cold_read_one_in, usual.cold_read_one_in)?;
        option(f, "open-files", open_file_limit, usual.open_file_limit)?;
        option(f, "loses-all-unsynced", loses_all_unsynced, usual.loses_all_unsynced)
    })
}

fn write_cluster(f: &mut impl Write, cluster: &Cluster, usual: &Cluster) -> fmt::Result {
    let Cluster {
        metadata_version,
        has_elr,
        transaction_version,
        dynamic_quorum: _,
        logins,
        settings,
        nodes,
    } = cluster;
    options(f, "cluster", |f| {
        option(f, "quorum", cluster.quorum_kind(), usual.quorum_kind())?;
        option(f, "metadata.version", *metadata_version, usual.metadata_version)?;
        transaction_version.map_or(Ok(()), |level| write!(f, " transaction.version={level}"))?;
        logins.map_or(Ok(()), |logins| write!(f, " logins={}", logins.name()))?;
        option(f, "elr", *has_elr, defaults::has_elr(*metadata_version))
    })?;
    if *nodes != defaults::nodes() {
        let are_alike = |one: &NodeSpec, next: &NodeSpec| *one == NodeSpec { id: one.id, ..next.clone() };
        nodes.chunk_by(are_alike).try_for_each(|alike| write_nodes(f, alike))?;
    }
    settings.iter().try_for_each(|(key, value)| writeln!(f, "set {key}={value}"))
}

fn write_nodes(f: &mut impl Write, alike: &[NodeSpec]) -> fmt::Result {
    let (ids, node) = (Vec::from_iter(alike.iter().map(|node| node.id.to_string())), &alike[0]);
    write!(f, "node {}", ids.join(","))?;
    if node.is_broker != node.is_controller {
        write!(f, " {}", node.roles())?;
    }
    option(f, "voter", node.is_voter, node.is_controller)?;
    option(f, "disks", node.log_dirs.len(), 1)?;
    option(f, "metadata-disk", node.has_metadata_disk(), false)?;
    settings(f, &node.settings)?;
    writeln!(f)
}

fn write_topic(f: &mut impl Write, topic: &TopicSpec, cluster: &Cluster) -> fmt::Result {
    let usual = defaults::topic(&topic.name, cluster);
    let fate =
        |of: &TopicSpec| FATES.into_iter().find(|(_, fate)| *fate == of.fate).expect("each has a name").0;
    write!(f, "topic {}", topic.name)?;
    option(f, "partitions", topic.partitions, usual.partitions)?;
    option(f, "replicas", topic.replicas, usual.replicas)?;
    option(f, "deleted", fate(topic), fate(&usual))?;
    settings(f, &topic.settings)?;
    writeln!(f)
}

fn write_client(f: &mut impl Write, ClientSpec { name, kind, until }: &ClientSpec) -> fmt::Result {
    write!(f, "client {name} ")?;
    match kind {
        ClientKind::Admin => write!(f, "admin"),
        ClientKind::Seeker => write!(f, "seeker"),
        ClientKind::Vandal => write!(f, "vandal"),
        ClientKind::Warden => write!(f, "warden"),
        ClientKind::Guest => write!(f, "guest"),
        ClientKind::Consumer => write!(f, "consumer"),
        ClientKind::Inspector { topic } => write!(f, "inspector {topic}"),
        ClientKind::Writer { topic } => write!(f, "writer {topic}"),
        ClientKind::Producer { topic } => write!(f, "producer {topic}"),
        ClientKind::Member { group } => write!(f, "member {group}"),
        ClientKind::Subscriber { group } => write!(f, "subscriber {group}"),
        ClientKind::Steward { group } => write!(f, "steward {group}"),
        ClientKind::Transactor { id } => write!(f, "transactor {id}"),
        ClientKind::Copier { group } => write!(f, "copier {group}"),
    }?;
    until.map_or(Ok(()), |until| write!(f, " until {}", Time(until)))?;
    writeln!(f)
}
