//! `cargo sim shrink`: from a failing run to the smallest plan that fails in the same way.
//!
//! It is delta debugging over the kinds of edit in `edits`: many of a kind at once, then fewer. Any edit also
//! changes the scheduling, so a candidate that passes may fail under another seed. Bolder candidates get more
//! seeds, and all get more once a round has gained nothing. Up to the time limit, the result does not depend on
//! the number of cores.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod edits;
mod search;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use search::{Failure, Search};

use crate::mutants::Mutation;
use crate::processes::{Progress, run_child};
use crate::report::Report;
use crate::script::{Script, Source, shell_word};

#[derive(clap::Args)]
pub struct Shrink {
    #[command(flatten)]
    pub source: Source,
    /// Keeps the smallest plan so far in this file. The last is printed in any case.
    #[arg(long, value_name = "PLAN")]
    pub out: Option<PathBuf>,
    /// Starts no more candidates after this long.
    #[arg(long, value_name = "M", value_parser = crate::command::minutes, default_value = "3")]
    minutes: Duration,
}

impl Shrink {
    /// Says whether there was a failure to shrink, and its plan is written.
    pub fn run(&self, script: Script) -> bool {
        self.shrink(script).unwrap_or_else(|error| {
            eprintln!("{error}");
            false
        })
    }

    fn shrink(&self, script: Script) -> io::Result<bool> {
        // Otherwise each child would refuse its plan, and that would pass for the failure.
        if let Err(mistakes) = Script::read("the plan of this seed", script.to_string().as_bytes()) {
            return Err(io::Error::other(format!(
                "{mistakes}The seeds draw what sim/script cannot read; extend it."
            )));
        }
        let (started, before) = (Instant::now(), size(&script));
        let Some(failure) = Failure::of(script.clone(), try_script(&script)?) else {
            eprintln!("`{}` passes, so there is nothing to shrink", self.source.replay_command());
            return Ok(false);
        };
        eprintln!("shrinking {}", failure.violation);
        self.save(&failure, "")?;

        let mut progress = Progress::begin();
        let has_time = || started.elapsed() < self.minutes;
        let mut search = Search::new(failure, |script| try_script(script).ok(), has_time);
        search.run(|best, runs| {
            progress.show(format_args!("{runs} runs, down to {}", size(&best.script)));
            // An error is reported when the last one is saved.
            let _ = self.save(best, "");
        });
        progress.clear();

        let (runs, mut best) = (search.runs(), search.into_best());
        let unfinished = if has_time() { "" } else { "; the time ran out, so shrink the result again" };
        let mut remark = "";
        if best.script.mutation.name().is_some() {
            let unmutated = Script { mutation: Mutation::default(), ..best.script.clone() };
            remark = match Failure::of(unmutated.clone(), try_script(&unmutated)?) {
                Some(failure) if failure.is_like(&best) => {
                    best = failure;
                    "# It was found with a mutant, but fails without it too.\n"
                }
                _ => "# It needs the mutant that the next line switches on.\n",
            };
        }
        let seconds = started.elapsed().as_secs();
        eprintln!("from {before}\nto {}\nin {runs} runs and {seconds} s{unfinished}", size(&best.script));
        print!("{}", self.text(&best, remark));
        self.save(&best, remark).map(|()| true)
    }

    fn text(&self, Failure { script, violation, .. }: &Failure, remark: &str) -> String {
        let violation = violation.to_string().replace(char::is_control, " ");
        let path = shell_word(self.out.as_deref().unwrap_or(Path::new("THIS_FILE")));
        format!("# FAILED {violation}\n# Replay: cargo sim run --plan {path}\n{remark}{script}")
    }

    fn save(&self, failure: &Failure, remark: &str) -> io::Result<()> {
        let Some(path) = &self.out else { return Ok(()) };
        let explain =
            |error| io::Error::other(format!("cannot write the plan to {}: {error}", path.display()));
        fs::write(path, self.text(failure, remark)).map_err(explain)
    }
}

fn try_script(script: &Script) -> io::Result<Report> {
    let explain = |error| io::Error::other(format!("cannot write a candidate to a temporary file: {error}"));
    let mut file = tempfile::NamedTempFile::with_prefix("klamm-plan-").map_err(explain)?;
    file.write_all(script.to_string().as_bytes()).map_err(explain)?;
    Ok(run_child([OsStr::new("run"), OsStr::new("--plan"), file.path().as_os_str()]).report)
}

fn size(Script { plan, .. }: &Script) -> String {
    let own =
        plan.cluster.nodes.iter().map(|it| &it.settings).chain(plan.topics.iter().map(|it| &it.settings));
    format!(
        "steps {}, clients {}, topics {}, nodes {}, settings {}, length {:.1} s",
        plan.steps.len() + plan.frozen.len(),
        plan.clients.len(),
        plan.topics.len(),
        plan.cluster.nodes.len(),
        own.chain([&plan.cluster.settings]).map(Vec::len).sum::<usize>(),
        plan.length.as_secs_f64(),
    )
}
