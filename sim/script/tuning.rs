//! A user's own `server.properties`: the tuning in it, and an account of what is left out.
//!
//! The account names keys and never values. It does not repeat a key that looks like no setting, which can be
//! the rest of a secret whose line break lacks its backslash.

use std::collections::BTreeMap;
use std::fmt;

use klamm_config::{Known, Properties, abridge, may_be_provided};

use super::settings::{self, Origins};
use super::words::Slip;
use super::{Mistakes, Place, defaults, profile};
use crate::plan::{ClientKind, Cluster, Plan, Profile};

pub struct Tuning {
    file: String,
    /// Each with its line.
    taken: BTreeMap<String, (String, usize)>,
    /// By the reason.
    left_out: BTreeMap<&'static str, Vec<String>>,
    remarks: Vec<String>,
}

impl Tuning {
    pub fn read(file: &str, contents: &[u8]) -> Result<Self, Mistakes> {
        let properties = Properties::parse(contents).map_err(|error| {
            let problem = "\\u must be followed by four hexadecimal digits; write a plain backslash as \\\\";
            Mistakes::one(Place::new(file, Some(error.line)), problem.to_owned())
        })?;
        let mut tuning = Self {
            file: file.to_owned(),
            taken: BTreeMap::new(),
            left_out: BTreeMap::new(),
            remarks: Vec::new(),
        };
        let mut mistakes = Mistakes::default();
        // The last entry for a key is the one that counts.
        let last_lines = BTreeMap::from_iter(properties.iter().map(|entry| (entry.key.trim(), entry.line)));
        for entry in properties.iter().filter(|entry| last_lines[entry.key.trim()] == entry.line) {
            let key = entry.key.trim();
            let (value, known) = (
                settings::spelling(&entry.value.trim().to_lowercase()),
                Known::broker_entry(key, &entry.value),
            );
            let reason = match (settings::not_tuning(key), known) {
                (_, Known::Garbled) => {
                    tuning.leave_out("no setting at all", format!("line {}", entry.line));
                    continue;
                }
                (Some(kind), _) => kind,
                _ if key == "broker.rack" => "identity",
                (_, Known::Secret) => "security",
                (_, Known::No { nearest }) => {
                    let advice = nearest.map(|name| format!(" (did you mean {name}?)")).unwrap_or_default();
                    tuning.leave_out("unknown to Klamm", format!("{key}{advice}"));
                    continue;
                }
                (_, Known::Ignored) => "not acted on by Klamm",
                _ if may_be_provided(&value) => "a config provider supplies it",
                _ if settings::unmet_need(key, &value).is_some() => "the simulated clients need other values",
                (_, Known::Read | Known::Refused) => {
                    if let Some(advice) = settings::oversize(key, &value) {
                        let slip = Slip::about(&format!("{key}={value}"), advice);
                        mistakes.add(Place::new(file, Some(entry.line)), slip);
                    }
                    tuning.taken.insert(key.to_owned(), (value, entry.line));
                    continue;
                }
            };
            tuning.leave_out(reason, key.to_owned());
        }
        mistakes.or(tuning)
    }

    fn leave_out(&mut self, reason: &'static str, key: String) {
        self.taken.remove(&key);
        self.left_out.entry(reason).or_default().push(key);
    }

    /// Below what the cluster has already, so that a plan can ask about a change to the file.
    pub(super) fn add_to(&mut self, cluster: &mut Cluster, origins: &mut Origins) {
        for (key, _) in &cluster.settings {
            if self.taken.contains_key(key) {
                self.leave_out("the plan sets its own", key.clone());
            }
        }
        for (key, (value, line)) in &self.taken {
            origins.add(None, key, Place::new(&self.file, Some(*line)));
            cluster.settings.push((key.clone(), value.clone()));
        }
    }

    /// A drawn plan with these settings in place of its own, and with faults that suit their timeouts.
    pub fn retune(&mut self, mut plan: Plan) -> Result<Plan, Mistakes> {
        const OFFSETS_REPLICAS: &str = "offsets.topic.replication.factor";

        let (cluster, mut origins, mut mistakes) =
            (&mut plan.cluster, Origins::default(), Mistakes::default());
        let replicas = self.taken.get(OFFSETS_REPLICAS).and_then(|(value, _)| value.parse().ok());
        if replicas.is_some_and(|replicas: usize| replicas > cluster.brokers().count()) {
            self.leave_out("this seed's cluster has too few brokers", OFFSETS_REPLICAS.to_owned());
        }
        cluster.settings.clear();
        cluster.nodes.iter_mut().for_each(|node| node.settings.retain(|(key, _)| key == "broker.rack"));
        self.add_to(cluster, &mut origins);
        settings::check_cluster(cluster, &origins, &Place::new(&self.file, None), &mut mistakes);
        mistakes.or(())?;

        // What keeps the logs small stays.
        let is_kept = |key: &str| key == "internal.segment.bytes" || key.starts_with("retention.");
        plan.topics.iter_mut().for_each(|topic| topic.settings.retain(|(key, _)| is_kept(key)));
        if !plan.cluster.replication_hold().is_zero() {
            plan.clients.retain(|client| !matches!(client.kind, ClientKind::Member { .. }));
            let remark =
                "No consumer group takes part: replica.fetch.min.bytes would outlast their short sessions.";
            self.remarks.push(remark.to_owned());
        }
        if let Some(reason) = plan.misfit_in_groups() {
            plan.clients
                .retain(|it| !matches!(it.kind, ClientKind::Subscriber { .. } | ClientKind::Steward { .. }));
            self.remarks.push(format!("No subscribers take part: {reason}."));
        }
        if let Some(reason) = plan.cluster.bars_transactions()
            && plan.clients.extract_if(.., |client| client.kind.is_transactional()).count() > 0
        {
            self.remarks.push(format!("No transactions take part: {reason}."));
        }
        plan.clients.push(defaults::writer(&plan.topics[0]));
        plan.hardware.open_file_limit = defaults::quiet_hardware().open_file_limit;
        let timeouts = plan.cluster.timeouts();
        plan.length += timeouts.session + timeouts.replica_lag;
        plan.draw_faults();
        if let Some(breach) = profile::breach(&plan) {
            self.remarks
                .push(format!("The run is judged as profile disaster, not {}: {breach}.", plan.profile));
            plan.profile = Profile::Disaster;
        }
        Ok(plan)
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Taken from {}:{}", self.file, if self.taken.is_empty() { " nothing" } else { "" })?;
        self.taken.iter().try_for_each(|(key, (value, _))| writeln!(f, "  {key}={value}"))?;
        if !self.left_out.is_empty() {
            writeln!(f, "Left out:")?;
        }
        self.left_out.iter().try_for_each(|(reason, keys)| writeln!(f, "  {reason}: {}", abridge(keys)))?;
        self.remarks.iter().try_for_each(|remark| writeln!(f, "{remark}"))
    }
}
