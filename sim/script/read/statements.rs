//! Each kind of line, and its limits.

use std::time::Duration;

use klamm_metadata::{MetadataVersion, check_topic_name};
use klamm_protocol::NodeId;

use super::Reader;
use crate::ghost::Fate;
use crate::mutants::Mutation;
use crate::plan::{ClientKind, ClientSpec, NodeSpec, Plan};
use crate::script::defaults::{self, LONGEST_PLAN};
use crate::script::settings::{self, Scope};
use crate::script::words::{Line, Reading, Slip, Time, Word, listing};
use crate::script::{Place, steps};

pub const FATES: [(&str, Fate); 3] =
    [("never", Fate::Kept), ("by-id", Fate::DeletedById), ("by-name", Fate::DeletedByName)];
const MOST_NODES: usize = 16;
const MOST_DISKS: usize = 8;
/// In all topics together.
const MOST_PARTITIONS: i32 = 32;
const MOST_CLIENTS: usize = 64;
const MOST_STEPS: usize = 2_000;
const LONGEST_NAME: usize = 80;
const LONGEST_USUAL_DELAY: Duration = Duration::from_millis(100);
const LONGEST_RARE_DELAY: Duration = Duration::from_secs(60);

type Read = fn(&mut Reader, &mut Line) -> Reading;

pub(super) struct Statement {
    pub keyword: &'static str,
    pub usage: &'static str,
    pub is_single: bool,
    pub read: Read,
}

const fn once(keyword: &'static str, usage: &'static str, read: Read) -> Statement {
    Statement { keyword, usage, is_single: true, read }
}

const fn many(keyword: &'static str, usage: &'static str, read: Read) -> Statement {
    Statement { keyword, usage, is_single: false, read }
}

pub(super) const CLUSTER: &[Statement] = &[
    once("seed", "seed N", |it, line| {
        line.plain("a number")?.number(0..=u64::MAX).map(|seed| it.plan.seed = seed)
    }),
    once("scenario", "scenario NAME", |it, line| line.name().map(|name| it.plan.scenario = name)),
    once("profile", "profile NAME", |it, line| line.name().map(|name| it.plan.profile = name)),
    once("mutant", "mutant NAME", Reader::mutant),
    once("buggify", "buggify alone", |it, _| {
        it.plan.buggify = true;
        Ok(())
    }),
    once("length", "length TIME", |it, line| {
        line.plain("a time")?.time(LONGEST_PLAN).map(|length| it.length = Some(length))
    }),
    many("delay", "delay network|disk usual=TIME rare=TIME one-in=N", Reader::delay),
    once("hardware", "hardware OPTION=VALUE ...", Reader::hardware),
    once("cluster", "cluster OPTION=VALUE ...", Reader::cluster),
    many("node", "node ID,... ROLES OPTION=VALUE ...", Reader::node),
    many("set", "set KEY=VALUE ...", Reader::set),
];
pub(super) const TOPICS: &[Statement] = &[many("topic", "topic NAME OPTION=VALUE ...", Reader::topic)];
pub(super) const ACTIVITY: &[Statement] = &[
    many("client", "client NAME KIND [TOPIC|GROUP] [until TIME]", Reader::client),
    many("at", "at TIME [on MOMENT [N]] TARGET ACTION [OPTION=VALUE ...] [for TIME]", Reader::step),
    many("finally", "finally TARGET ACTION [OPTION=VALUE ...]", Reader::frozen),
];

impl Reader {
    fn mutant(&mut self, line: &mut Line) -> Reading {
        let name = line.plain("a mutant's name")?;
        let unknown = || name.slip("no such mutant; `cargo sim mutants --list` names them");
        self.mutation = Mutation::named(name.value()).ok_or_else(unknown)?;
        Ok(())
    }

    fn delay(&mut self, line: &mut Line) -> Reading {
        let is_network = line.one_of(&[("network", true), ("disk", false)])?;
        let delay = if is_network { &mut self.plan.hardware.network } else { &mut self.plan.hardware.disk };
        for word in line.pairs() {
            match word.key() {
                "usual" => delay.usual_max_ms = word.time(LONGEST_USUAL_DELAY)?.as_millis() as u64,
                "rare" => delay.rare_max_ms = word.time(LONGEST_RARE_DELAY)?.as_millis() as u64,
                "one-in" => delay.rare_one_in = word.number(0..=u32::MAX)?,
                _ => return Err(word.unknown_option(&["usual", "rare", "one-in"])),
            }
        }
        Ok(())
    }

    fn hardware(&mut self, line: &mut Line) -> Reading {
        const OPTIONS: [&str; 5] =
            ["socket-buffer", "short-io-one-in", "cold-read-one-in", "open-files", "loses-all-unsynced"];

        let hardware = &mut self.plan.hardware;
        for word in line.pairs() {
            match word.key() {
                "socket-buffer" => hardware.socket_buffer = word.number(256..=1 << 30)?,
                "short-io-one-in" => hardware.short_io_one_in = word.number(0..=u32::MAX)?,
                "cold-read-one-in" => hardware.cold_read_one_in = word.number(0..=u32::MAX)?,
                "open-files" => hardware.open_file_limit = word.number(256..=1 << 20)?,
                "loses-all-unsynced" => hardware.loses_all_unsynced = word.flag()?,
                _ => return Err(word.unknown_option(&OPTIONS)),
            }
        }
        Ok(())
    }

    fn cluster(&mut self, line: &mut Line) -> Reading {
        let (cluster, mut elr) = (&mut self.plan.cluster, None);
        for word in line.pairs() {
            match word.key() {
                "quorum" => cluster.dynamic_quorum = word.one_of(&[("static", false), ("dynamic", true)])?,
                "metadata.version" => cluster.metadata_version = metadata_version(&word)?,
                "transaction.version" => {
                    cluster.transaction_version = Some(word.one_of(&[("0", 0), ("1", 1), ("2", 2)])?);
                }
                "logins" => cluster.logins = Some(word.one_of(&crate::plan::security::Logins::NAMED)?),
                "elr" => elr = Some((word.flag()?, word)),
                _ => {
                    return Err(word.unknown_option(&[
                        "quorum",
                        "metadata.version",
                        "transaction.version",
                        "logins",
                        "elr",
                    ]));
                }
            }
        }
        cluster.has_elr = defaults::has_elr(cluster.metadata_version);
        match elr {
            Some((true, word)) if !cluster.has_elr => {
                return Err(word.slip("this metadata.version is too old for it; choose 4.0 or later"));
            }
            Some((has_elr, _)) => cluster.has_elr = has_elr,
            None => {}
        }
        Ok(())
    }

    fn node(&mut self, line: &mut Line) -> Reading {
        const ROLES: [(&str, (bool, bool)); 4] = [
            ("broker", (true, false)),
            ("controller", (false, true)),
            ("broker,controller", (true, true)),
            ("controller,broker", (true, true)),
        ];

        let (ids, nodes) = (line.plain("a node's id")?, &mut self.plan.cluster.nodes);
        let first = nodes.len();
        // They exist from here on, so that a slip further on in the line does not make more of the others.
        for id in ids.value().split(',') {
            let id = id.parse().ok().filter(|id| (0..=9_999).contains(id)).map(NodeId);
            let id = id.ok_or_else(|| ids.slip("expected an id from 0 to 9999, or several, as in 1,2,3"))?;
            if nodes.iter().any(|node| node.id == id) {
                return Err(ids.slip(format_args!("there is a node {id} already; choose another id")));
            } else if nodes.len() == MOST_NODES {
                return Err(ids.slip(format_args!("a plan has at most {MOST_NODES} nodes")));
            }
            nodes.push(NodeSpec::new(id, true, true));
        }
        let roles =
            std::iter::from_fn(|| line.take_if(|word| !word.is_pair())).map(|word| word.one_of(&ROLES));
        let roles = roles.collect::<Reading<Vec<_>>>()?.into_iter();
        let (is_broker, is_controller) =
            roles.reduce(|a, b| (a.0 || b.0, a.1 || b.1)).unwrap_or((true, true));
        let mut spec = NodeSpec::new(NodeId::NONE, is_broker, is_controller);
        let (mut disks, mut has_metadata_disk) = (1, false);
        for word in line.pairs() {
            match word.key() {
                "voter" if !is_controller => return Err(word.slip("only a controller votes; remove this")),
                "voter" => spec.is_voter = word.flag()?,
                "disks" => disks = word.number(1..=MOST_DISKS)?,
                "metadata-disk" => has_metadata_disk = word.flag()?,
                key if key.contains('.') => spec.settings.push(settings::read(&word, Scope::Node)?),
                _ => {
                    return Err(word.unknown_option(&[
                        "voter",
                        "disks",
                        "metadata-disk",
                        "a broker setting",
                    ]));
                }
            }
        }
        spec.set_disks(disks, has_metadata_disk);
        if is_controller && !spec.is_voter {
            self.firsts.entry("voter").or_insert(line.number);
        }
        for node in &mut nodes[first..] {
            *node = NodeSpec { id: node.id, ..spec.clone() };
            for (key, _) in &spec.settings {
                self.origins.add(Some(node.id), key, Place::new(&self.file, Some(line.number)));
            }
        }
        Ok(())
    }

    fn set(&mut self, line: &mut Line) -> Reading {
        let first = line.any("KEY=VALUE")?;
        if !first.is_pair() {
            return Err(first.slip("expected KEY=VALUE, such as min.insync.replicas=2"));
        }
        for word in [first].into_iter().chain(line.pairs()) {
            let setting = settings::read(&word, Scope::Cluster)?;
            self.origins.add(None, &setting.0, Place::new(&self.file, Some(line.number)));
            // As in a properties file, the last one counts.
            self.plan.cluster.settings.retain(|(key, _)| *key != setting.0);
            self.plan.cluster.settings.push(setting);
        }
        Ok(())
    }

    fn topic(&mut self, line: &mut Line) -> Reading {
        let (name, Plan { cluster, topics, .. }) = (line.plain("a topic's name")?, &mut self.plan);
        check_name(&name)?;
        if name.value().starts_with("__") {
            return Err(name.slip("a name that begins with __ is for the nodes' own topics; choose another"));
        }
        // Kafka's metrics cannot tell a dot from an underscore.
        let alike = |other: &str| other.replace('.', "_") == name.value().replace('.', "_");
        if let Some(other) = topics.iter().find(|topic| alike(&topic.name)) {
            return Err(
                name.slip(format_args!("there is a topic {} already; choose another name", other.name))
            );
        } else if topics.len() == MOST_PARTITIONS as usize {
            return Err(name.slip(format_args!("a plan has at most {MOST_PARTITIONS} partitions in all")));
        }
        let topic = topics.push_mut(defaults::topic(name.value(), cluster));
        for word in line.pairs() {
            match word.key() {
                "partitions" => topic.partitions = word.number(1..=MOST_PARTITIONS)?,
                "replicas" => topic.replicas = word.number(1..=MOST_NODES as i16)?,
                "deleted" => topic.fate = word.one_of(&FATES)?,
                key if key.contains('.') => topic.settings.push(settings::read_for_topic(&word)?),
                _ => {
                    return Err(word.unknown_option(&[
                        "partitions",
                        "replicas",
                        "deleted",
                        "a topic setting",
                    ]));
                }
            }
        }
        self.misfit_of_topic().map_or(Ok(()), |(_, slip)| Err(slip))
    }

    /// What is wrong with the newest one's size, and the setting that gives that size to a topic that states none.
    pub(super) fn misfit_of_topic(&self) -> Option<(&'static str, Slip)> {
        let Plan { cluster, topics, .. } = &self.plan;
        let (topic, brokers) = (topics.last().expect("one was just added"), cluster.brokers().count());
        let partitions: i64 = topics.iter().map(|topic| i64::from(topic.partitions)).sum();
        let (key, problem) = if !(1..=brokers as i16).contains(&topic.replicas) {
            let (name, replicas) = (&topic.name, topic.replicas);
            let problem = format!(
                "{replicas} replicas do not fit {brokers} brokers; add nodes, or write topic {name} replicas={brokers}"
            );
            ("default.replication.factor", problem)
        } else if partitions > MOST_PARTITIONS.into() {
            let problem = format!(
                "this makes {partitions} partitions; a plan has at most {MOST_PARTITIONS}, so state partitions=N"
            );
            ("num.partitions", problem)
        } else {
            return None;
        };
        Some((key, Slip::about(&topic.name, problem)))
    }

    fn client(&mut self, line: &mut Line) -> Reading {
        const KINDS: [&str; 14] = [
            "writer",
            "producer",
            "consumer",
            "member",
            "subscriber",
            "steward",
            "transactor",
            "copier",
            "admin",
            "inspector",
            "seeker",
            "vandal",
            "warden",
            "guest",
        ];

        let name = line.plain("a client's name, or none")?;
        if name.value() == "none" {
            return Ok(());
        }
        check_name(&name)?;
        if self.plan.clients.iter().any(|client| client.name == name.value()) {
            return Err(name.slip("another client has this name; choose another"));
        } else if self.plan.clients.len() == MOST_CLIENTS {
            return Err(name.slip(format_args!("a plan has at most {MOST_CLIENTS} clients")));
        }
        let word = line.plain(listing(KINDS))?;
        let mut topic = || {
            let names: Vec<_> =
                self.plan.topics.iter().map(|it| (it.name.as_str(), it.name.clone())).collect();
            line.one_of(&names)
        };
        let kind = match word.value() {
            "writer" => ClientKind::Writer { topic: topic()? },
            "producer" => ClientKind::Producer { topic: topic()? },
            "consumer" => ClientKind::Consumer,
            "member" => self.member(&line.plain("a group's name")?)?,
            "subscriber" => {
                ClientKind::Subscriber { group: self.subscribing(&line.plain("a group's name")?)? }
            }
            "steward" => ClientKind::Steward { group: self.subscribing(&line.plain("a group's name")?)? },
            "transactor" => {
                ClientKind::Transactor { id: self.transacting(&line.plain("a transactional id")?)? }
            }
            "copier" => {
                let group = line.plain("a group's name")?;
                self.member(&group)?;
                ClientKind::Copier { group: self.transacting(&group)? }
            }
            "admin" => ClientKind::Admin,
            "inspector" => {
                let topic = topic()?;
                self.inspector(&word, topic)?
            }
            "seeker" => ClientKind::Seeker,
            "vandal" => ClientKind::Vandal,
            "warden" | "guest" if self.plan.cluster.logins.is_none() => {
                return Err(word.slip("it needs logins; put `cluster logins=plain` above"));
            }
            "warden" => ClientKind::Warden,
            "guest" => ClientKind::Guest,
            _ => return Err(word.unknown_option(&KINDS)),
        };
        let until = line.take("until").map(|_| line.plain("a time")?.time(LONGEST_PLAN)).transpose()?;
        self.plan.clients.push(ClientSpec { name: name.value().to_owned(), kind, until });
        let Some(reason) = self.plan.misfit_in_groups() else { return Ok(()) };
        // Or each later client would be blamed for it too.
        self.plan.clients.pop();
        Err(word.slip(reason))
    }

    fn subscribing(&self, name: &Word) -> Reading<String> {
        self.member(name).map(|_| name.value().to_owned())
    }

    fn transacting(&self, name: &Word) -> Reading<String> {
        check_name(name)?;
        match self.plan.cluster.bars_transactions() {
            Some(reason) => Err(name.slip(format_args!("no transaction can get through: {reason}"))),
            None => Ok(name.value().to_owned()),
        }
    }

    fn inspector(&self, word: &Word, topic: String) -> Reading<ClientKind> {
        let is_compacted =
            |(key, value): &(String, String)| key == "cleanup.policy" && value.contains("compact");
        let mut specs = self.plan.topics.iter().filter(|spec| spec.name == topic);
        match specs.all(|spec| spec.fate == Fate::Kept && !spec.settings.iter().any(is_compacted)) {
            true => Ok(ClientKind::Inspector { topic }),
            false => Err(word.slip("its topic has to be one that is never deleted or compacted")),
        }
    }

    fn member(&self, name: &Word) -> Reading<ClientKind> {
        const KEY: &str = "offsets.topic.replication.factor";

        check_name(name)?;
        let (Plan { cluster, clients, .. }, kind) =
            (&self.plan, ClientKind::Member { group: name.value().into() });
        let (replicas, brokers) = (cluster.get(KEY, 1), cluster.brokers().count());
        if !cluster.replication_hold().is_zero() {
            Err(name
                .slip("its short sessions do not outlast the waits of replica.fetch.min.bytes; remove one"))
        } else if replicas > brokers {
            Err(name.slip(format_args!("no group forms with {KEY}={replicas}; set it to {brokers}")))
        } else if clients.iter().filter(|it| it.kind == kind).count()
            >= cluster.get("group.max.size", usize::MAX)
        {
            Err(name.slip("this group is full; raise group.max.size"))
        } else {
            Ok(kind)
        }
    }

    fn step(&mut self, line: &mut Line) -> Reading {
        self.check_room_for_step(line)?;
        let word = line.plain("a time")?;
        let at = word.time(LONGEST_PLAN)?;
        if let Some(length) = self.length.filter(|length| at >= *length) {
            return Err(word.slip(format_args!("the plan's length is {}; raise that", Time(length))));
        }
        let step = steps::read_step(at, line, &self.plan)?;
        self.plan.steps.push(step);
        Ok(())
    }

    fn frozen(&mut self, line: &mut Line) -> Reading {
        self.check_room_for_step(line)?;
        let fault = steps::read_frozen(line, &self.plan)?;
        self.plan.frozen.push(fault);
        Ok(())
    }

    fn check_room_for_step(&self, line: &Line) -> Reading {
        match self.plan.steps.len() + self.plan.frozen.len() < MOST_STEPS {
            true => Ok(()),
            false => Err(line.first().slip(format_args!("a plan has at most {MOST_STEPS} steps"))),
        }
    }
}

fn check_name(name: &Word) -> Reading {
    match check_topic_name(name.value()).is_ok() && name.value().len() <= LONGEST_NAME {
        true => Ok(()),
        false => {
            Err(name.slip(format_args!("expected up to {LONGEST_NAME} letters, digits, '.', '_' and '-'")))
        }
    }
}

fn metadata_version(word: &Word) -> Reading<i16> {
    let by_level = word.value().parse().ok().and_then(MetadataVersion::from_level);
    let version = by_level.or_else(|| MetadataVersion::from_release(&word.value().to_uppercase()));
    let (oldest, latest) = (MetadataVersion::OLDEST.level(), MetadataVersion::LATEST.level());
    let unknown =
        || word.slip(format_args!("expected a release such as 4.0, or a level from {oldest} to {latest}"));
    version.map(MetadataVersion::level).ok_or_else(unknown)
}
