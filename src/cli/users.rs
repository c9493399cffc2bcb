//! `klamm users`: the users that log in with SCRAM. A password never leaves this process, nor is it an argument.

use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, value_parser};
use klamm_config::decode_text;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{
    AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResult, ScramCredentialDeletion, ScramCredentialUpsertion, ScramUserName,
};
use klamm_runtime::random;
use klamm_security::scram::{ITERATIONS, Scram, salt_from};
use serde_json::json;

use crate::client::{Cluster, Options, Setback};
use crate::failure::Failure;
use crate::output::{list, safe, table};
use crate::{configs, settings};

const MAX_PASSWORD_BYTES: u64 = 64 << 10;

const EXAMPLES: &str = "\
Examples:
  klamm users list
  klamm users set alice --password-file alice.txt
  klamm users delete alice";

/// List, add and remove the users that log in with SCRAM
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Users {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Action {
    /// Show each user's mechanisms
    #[command(after_help = "Examples:\n  klamm users list --json")]
    List,
    /// Add a user, or change its password
    #[command(
        after_help = "Examples:\n  klamm users set alice --password-file alice.txt\n  pass show alice | klamm users set alice"
    )]
    Set {
        /// The user
        name: String,
        /// A file whose first line is the password [default: standard input]
        #[arg(long, value_name = "FILE")]
        password_file: Option<PathBuf>,
        /// SCRAM-SHA-256 or SCRAM-SHA-512 [default: those that the user has, or else both]
        #[arg(long, value_parser = mechanism)]
        mechanism: Option<Scram>,
        /// How often the password is hashed
        #[arg(long, value_name = "N", default_value_t = *ITERATIONS.start())]
        #[arg(value_parser = value_parser!(i32).range(i64::from(*ITERATIONS.start())..=i64::from(*ITERATIONS.end())))]
        iterations: i32,
    },
    /// Remove a user's credentials. Its ACLs, its tokens and its open connections stay
    #[command(
        alias = "remove",
        after_help = "Examples:\n  klamm users delete alice --mechanism SCRAM-SHA-256"
    )]
    Delete {
        /// The user
        name: String,
        /// SCRAM-SHA-256 or SCRAM-SHA-512 [default: all that the user has]
        #[arg(long, value_parser = mechanism)]
        mechanism: Option<Scram>,
    },
}

impl Users {
    pub async fn run(self) -> Result<(), Failure> {
        let options = &self.options;
        let (name, chosen, new) = match self.action {
            Action::List => return show_all(&mut Cluster::connect(options).await?, options).await,
            Action::Set { name, password_file, mechanism, iterations } => {
                (name, mechanism, Some((read_password(password_file.as_deref()).await?, iterations)))
            }
            Action::Delete { name, mechanism } => (name, mechanism, None),
        };
        configs::check_lengths([&name])?;
        let cluster = &mut Cluster::connect(options).await?;
        let present =
            describe(cluster, Some(&name)).await?.into_iter().flat_map(|user| user.credential_infos);
        let mechanisms =
            match (chosen, Vec::from_iter(present.filter_map(|it| Scram::numbered(it.mechanism)))) {
                (Some(chosen), _) => vec![chosen],
                (None, present) if !present.is_empty() => present,
                (None, _) if new.is_some() => Scram::ALL.into(),
                (None, _) => return Err(Failure::failed(format!("there is no user {name:?}"))),
            };
        // One request may change only one credential of a user.
        for &scram in &mechanisms {
            let (mut request, mechanism) = (AlterUserScramCredentialsRequest::default(), scram as i8);
            match &new {
                Some((password, iterations)) => {
                    let (salt, iterations) = (salt_from(random::u128()), *iterations);
                    let salted_password = scram.salt_password(password, &salt, iterations).into();
                    let (name, salt) = (name.clone(), salt.into());
                    request.upsertions.push(ScramCredentialUpsertion {
                        name,
                        mechanism,
                        iterations,
                        salt,
                        salted_password,
                    });
                }
                None => request.deletions.push(ScramCredentialDeletion { name: name.clone(), mechanism }),
            }
            let result = cluster.ask_any(&request).await?.results.pop().unwrap_or_default();
            let what = format_args!("change the {} credential of {name:?}", scram.mechanism());
            Setback::check(result.error_code, result.error_message.as_deref(), what)?;
        }
        let names = Vec::from_iter(mechanisms.iter().map(|scram| scram.mechanism().name()));
        let (key, done) = if new.is_some() { ("set", "Set") } else { ("deleted", "Deleted") };
        options.print(&json!({"name": name, key: names}), || {
            format!("{done} the password of {} for {}.\n", safe(&name), names.join(" and "))
        })
    }
}

async fn show_all(cluster: &mut Cluster, options: &Options) -> Result<(), Failure> {
    let mut users = describe(cluster, None).await?;
    users.sort_by(|one, other| one.user.cmp(&other.user));
    let name_of = |number| Scram::numbered(number).map_or("unknown", |scram| scram.mechanism().name());
    let json = users.iter().map(|user| {
        let credentials = user.credential_infos.iter();
        let credentials =
            credentials.map(|it| json!({"mechanism": name_of(it.mechanism), "iterations": it.iterations}));
        json!({"name": user.user, "credentials": Vec::from_iter(credentials)})
    });
    options.print(&json.collect(), || {
        let rows = users.iter().map(|user| {
            let each = || user.credential_infos.iter();
            [
                user.user.clone(),
                list(each().map(|it| name_of(it.mechanism))),
                list(each().map(|it| it.iterations)),
            ]
        });
        table(["USER", "MECHANISMS", "ITERATIONS"], rows)
    })
}

async fn describe(
    cluster: &mut Cluster,
    name: Option<&str>,
) -> Result<Vec<DescribeUserScramCredentialsResult>, Setback> {
    // An empty list asks for all. Kafka does not answer a null one that it denies.
    let users = Some(Vec::from_iter(name.map(|name| ScramUserName { name: name.to_owned() })));
    let mut response = cluster.ask_any(&DescribeUserScramCredentialsRequest { users }).await?;
    Setback::check(response.error_code, response.error_message.as_deref(), "list the users")?;
    response.results.retain(|result| result.error_code == ErrorCode::NONE);
    Ok(response.results)
}

async fn read_password(file: Option<&Path>) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    match file {
        Some(path) => bytes.extend(settings::read_bytes(path).await?),
        None if io::stdin().is_terminal() => {
            return Err(Failure::usage("give the password with --password-file, or through a pipe"));
        }
        None => drop(io::stdin().take(MAX_PASSWORD_BYTES).read_to_end(&mut bytes).map_err(Failure::failed)?),
    }
    let text = decode_text(&bytes);
    let password = text.lines().map(str::trim).find(|line| !line.is_empty());
    password.map(str::to_owned).ok_or_else(|| Failure::usage("the password is empty"))
}

fn mechanism(text: &str) -> Result<Scram, &'static str> {
    Scram::named(&text.to_ascii_uppercase()).ok_or("expected SCRAM-SHA-256 or SCRAM-SHA-512")
}
