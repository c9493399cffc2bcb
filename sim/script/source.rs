//! The flags that say what to run: a seed or a plan's file, a mutant, and a user's own settings.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::tuning::Tuning;
use super::{Mistakes, Place, Script, read, words};
use crate::mutants::Mutation;
use crate::plan::{Choices, Plan};

const LARGEST_FILE: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Source {
    /// Draws the plan from this seed. With --plan, it replaces the plan's own seed.
    #[arg(long, required_unless_present = "plan")]
    seed: Option<u64>,
    #[command(flatten)]
    recipe: Recipe,
}

/// All that makes a run, but for its seed.
#[derive(Clone, Default, clap::Args)]
pub struct Recipe {
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    mutation: Mutation,
    /// Reads the plan from this file. docs/plans.md has the format.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["scenario", "profile"])]
    plan: Option<PathBuf>,
    /// Gives the nodes the tuning in this server.properties.
    #[arg(long, value_name = "FILE")]
    properties: Option<PathBuf>,
}

impl Recipe {
    /// That of the ordinary random campaign.
    pub fn drawn(mutation: Mutation) -> Self {
        Self { mutation, ..Self::default() }
    }

    pub fn with_seed(&self, seed: u64) -> Source {
        Source { seed: Some(seed), recipe: self.clone() }
    }

    /// Finds the mistakes in its files, before many runs read them again.
    pub fn check(&self, seed: u64) -> Result<(), Mistakes> {
        if let Some(path) = self.plan.iter().chain(&self.properties).find(|it| it.exists() && !it.is_file()) {
            let problem = "each run reads it again, so it has to be a plain file";
            return Err(Mistakes::one(Place::new(&name(path), None), problem.to_owned()));
        }
        self.with_seed(seed).load().map(drop)
    }

    pub fn has_plan(&self) -> bool {
        self.plan.is_some()
    }

    /// Whether it keeps the seeds from drawing all that they can.
    pub fn is_aimed(&self) -> bool {
        self.choices.scenario.is_some() || self.choices.profile.is_some() || self.has_files()
    }

    fn has_files(&self) -> bool {
        self.plan.is_some() || self.properties.is_some()
    }
}

impl Source {
    /// Says on the standard error what it has made of the user's settings.
    pub fn load(&self) -> Result<Script, Mistakes> {
        let tune = |path: &Path| Tuning::read(&name(path), &contents(path)?);
        let mut tuning = self.recipe.properties.as_deref().map(tune).transpose()?;
        let mut script = match &self.recipe.plan {
            Some(path) => read::script(&name(path), &plan_text(path)?, tuning.as_mut())?,
            None => {
                let drawn = Plan::draw(self.seed.unwrap_or_default(), self.recipe.choices);
                let plan = if let Some(tuning) = &mut tuning { tuning.retune(drawn)? } else { drawn };
                Script { plan, mutation: self.recipe.mutation }
            }
        };
        script.plan.seed = self.seed.unwrap_or(script.plan.seed);
        if self.recipe.mutation.name().is_some() {
            script.mutation = self.recipe.mutation;
        }
        tuning.inspect(|tuning| eprintln!("{tuning}"));
        Ok(script)
    }

    /// Refuses an output that would replace another, the user's settings or, unless `is_plan`, their plan.
    pub fn check_outputs<'a>(
        &self,
        outputs: impl IntoIterator<Item = &'a PathBuf>,
        is_plan: bool,
    ) -> Result<(), Mistakes> {
        let inputs = self.recipe.properties.iter().chain(self.recipe.plan.iter().filter(|_| !is_plan));
        let (inputs, mut written) = (Vec::from_iter(inputs.filter_map(|input| resolved(input))), Vec::new());
        for (output, file) in outputs.into_iter().filter_map(|output| Some((output, resolved(output)?))) {
            let problem = if inputs.contains(&file) {
                "the run reads this file, and would write over it; name another for its output"
            } else if written.contains(&file) {
                "two outputs would go to this file; name another for one of them"
            } else {
                written.push(file);
                continue;
            };
            return Err(Mistakes::one(Place::new(&name(output), None), problem.to_owned()));
        }
        Ok(())
    }

    /// As the arguments of a `run` in a process of its own.
    pub fn arguments(&self) -> Vec<OsString> {
        let Recipe { choices, mutation, plan, properties } = &self.recipe;
        let seed = self.seed.map(|seed| format!(" --seed {seed}")).unwrap_or_default();
        let files =
            [("--plan=", plan), ("--properties=", properties)].into_iter().filter_map(|(flag, path)| {
                Some(OsString::from_iter([flag.as_ref(), path.as_ref()?.as_os_str()]))
            });
        format!("run{seed}{choices}{mutation}").split(' ').map(OsString::from).chain(files).collect()
    }

    /// The command that makes this run, to be pasted into a shell.
    pub fn replay_command(&self) -> String {
        format!("cargo sim run{self}")
    }

    /// Whether a person has had a hand in the plan, and so has a question for the run.
    pub fn is_a_question(&self) -> bool {
        self.recipe.has_files()
    }
}

/// As flags, each after a space.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.recipe.plan.iter().try_for_each(|path| write!(f, " --plan {}", shell_word(path)))?;
        self.seed.iter().try_for_each(|seed| write!(f, " --seed {seed}"))?;
        write!(f, "{}{}", self.recipe.choices, self.recipe.mutation)?;
        self.recipe.properties.iter().try_for_each(|path| write!(f, " --properties {}", shell_word(path)))
    }
}

/// A path for a command that is to be pasted into a shell.
pub fn shell_word(path: &Path) -> String {
    let name = path.display().to_string();
    let name = if name.starts_with('-') { format!("./{name}") } else { name };
    if name.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c)) {
        return name;
    }
    let quoted = name.chars().map(|c| match c {
        '\'' => r"'\''".to_owned(),
        // A terminal would act on it, so the shell has to spell it.
        _ if c.is_control() => format!("'$'{}''", c.to_string().as_bytes().escape_ascii()),
        _ => c.to_string(),
    });
    format!("'{}'", String::from_iter(quoted))
}

/// The one name of a file, which need not exist yet. `None` for a pipe or a device, where nothing is replaced.
fn resolved(path: &Path) -> Option<PathBuf> {
    if path.exists() {
        return path.canonicalize().ok().filter(|file| file.is_file());
    }
    Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

fn name(path: &Path) -> String {
    path.display().to_string().replace(char::is_control, "?")
}

/// An empty file would be a valid plan, but is more likely what a failed command has left.
fn plan_text(path: &Path) -> Result<Vec<u8>, Mistakes> {
    let text = contents(path)?;
    if words::lines(&text).is_empty() {
        let problem = "it is empty; write a step, such as: at 5s controller kill for 10s";
        return Err(Mistakes::one(Place::new(&name(path), None), problem.to_owned()));
    }
    Ok(text)
}

fn contents(path: &Path) -> Result<Vec<u8>, Mistakes> {
    let mut contents = Vec::new();
    let problem =
        match File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut contents)) {
            Ok(size) if size as u64 <= LARGEST_FILE => return Ok(contents),
            Ok(_) => {
                format!("it is larger than {} MiB, so this is not the file that is meant", LARGEST_FILE >> 20)
            }
            Err(error) => format!("cannot read it: {error}"),
        };
    Err(Mistakes::one(Place::new(&name(path), None), problem))
}
