//! From lines to a plan. Lines may come in any order: each kind is read after those that it can refer to.

mod statements;

use std::collections::BTreeMap;
use std::time::Duration;

use klamm_protocol::NodeId;
pub use statements::FATES;
use statements::{ACTIVITY, CLUSTER, Statement, TOPICS};

use super::settings::{self, Origins};
use super::tuning::Tuning;
use super::words::{self, Line, Reading, Slip};
use super::{Mistakes, Place, Script, defaults, profile};
use crate::mutants::Mutation;
use crate::plan::{NodeSpec, Plan};

struct Reader {
    file: String,
    plan: Plan,
    mutation: Mutation,
    length: Option<Duration>,
    origins: Origins,
    /// The first line of each kind.
    firsts: BTreeMap<&'static str, usize>,
    mistakes: Mistakes,
}

pub(super) fn script(file: &str, contents: &[u8], tuning: Option<&mut Tuning>) -> Result<Script, Mistakes> {
    let mut reader = Reader {
        file: file.to_owned(),
        plan: defaults::plan(),
        mutation: Mutation::default(),
        length: None,
        origins: Origins::default(),
        firsts: BTreeMap::new(),
        mistakes: Mistakes::default(),
    };
    let mut lines = words::lines(contents);
    reader.check_keywords(&lines);

    reader.read(CLUSTER, &mut lines);
    reader.complete_cluster(tuning);
    reader.read(TOPICS, &mut lines);
    if !reader.firsts.contains_key("topic") {
        reader.add_default_topic();
    }
    reader.read(ACTIVITY, &mut lines);
    if !reader.firsts.contains_key("client") {
        reader.plan.clients = defaults::clients(&reader.plan.topics);
    }
    reader.plan.length = reader.length.unwrap_or_else(|| defaults::length(&reader.plan.steps));
    if let Some(breach) = profile::breach(&reader.plan) {
        let slip = Slip::about(&reader.plan.profile.to_string(), format_args!("{breach}; remove this line"));
        reader.note(reader.firsts.get("profile").copied(), Err(slip));
    }
    reader.mistakes.or(Script { plan: reader.plan, mutation: reader.mutation })
}

impl Reader {
    fn note(&mut self, line: Option<usize>, reading: Reading) {
        if let Err(slip) = reading {
            self.mistakes.add(Place::new(&self.file, line), slip);
        }
    }

    /// It has no line, so a misfit is reported at the setting that gave it its size.
    fn add_default_topic(&mut self) {
        self.plan.topics = defaults::topics(&self.plan.cluster);
        if let Some((key, slip)) = self.misfit_of_topic() {
            let place = self.origins.shared(key).cloned();
            self.mistakes.add(place.unwrap_or_else(|| Place::new(&self.file, None)), slip);
        }
    }

    fn check_keywords(&mut self, lines: &[Line]) {
        let keywords: Vec<_> = CLUSTER.iter().chain(TOPICS).chain(ACTIVITY).map(|it| it.keyword).collect();
        for line in lines {
            let word = line.first();
            // Perhaps this is a server.properties, so no later line that is not a plan's may be shown.
            if word.is_pair() && word.key().contains('.') {
                let slip =
                    word.name_slip("write set before a setting, or pass a whole file with --properties");
                return self.note(Some(line.number), Err(slip));
            } else if word.is_pair() && keywords.contains(&word.key()) {
                self.note(Some(line.number), Err(word.name_slip("expected a blank after this, not =")));
            } else if !keywords.contains(&word.key()) {
                self.note(Some(line.number), Err(word.unknown_option(&keywords)));
            }
        }
    }

    fn read(&mut self, statements: &[Statement], lines: &mut [Line]) {
        for line in lines {
            let Some(statement) = statements.iter().find(|it| line.begins_with(it.keyword)) else { continue };
            let first = *self.firsts.entry(statement.keyword).or_insert(line.number);
            let reading = match statement.is_single && first != line.number {
                true => {
                    Err(line.first().slip(format_args!("line {first} has this already; keep one of the two")))
                }
                false => (statement.read)(self, line).and_then(|()| line.end(statement.usage)),
            };
            self.note(Some(line.number), reading);
        }
    }

    fn complete_cluster(&mut self, tuning: Option<&mut Tuning>) {
        let (cluster, first) = (&mut self.plan.cluster, self.firsts.get("node").copied());
        if cluster.nodes.is_empty() {
            cluster.nodes = defaults::nodes();
        }
        let lack = match (cluster.brokers().count(), cluster.voters().count()) {
            (0, _) => "no node is a broker; give one the role broker",
            (_, 0) => "no node is a voter; give one the role controller",
            _ => "",
        };
        if !lack.is_empty() {
            cluster.nodes.push(NodeSpec::new(NodeId(i32::MAX), true, true));
            return self.note(first, Err(Slip::about("node", lack)));
        }
        if !cluster.dynamic_quorum && cluster.nodes.iter().any(|it| it.is_controller && !it.is_voter) {
            let advice = "each controller of a static quorum votes; add the line: cluster quorum=dynamic";
            return self.note(self.firsts.get("voter").copied(), Err(Slip::about("voter=false", advice)));
        }
        if let Some(tuning) = tuning {
            tuning.add_to(cluster, &mut self.origins);
        }
        settings::check_cluster(cluster, &self.origins, &Place::new(&self.file, first), &mut self.mistakes);
    }
}
