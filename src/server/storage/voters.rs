//! The first voters of a dynamic quorum (KIP-853).

use std::str::FromStr;

use klamm_config::{Address, NodeConfig};
use klamm_log::random_directory_id;
use klamm_protocol::{DirectoryId, NodeId, Uuid};
use klamm_raft::{Endpoint, Voter, VoterSet};

use super::FormatError;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum FirstVoters {
    /// No flag: the quorum is static, or the node is only a broker.
    #[default]
    Unstated,
    /// `--standalone`: this node alone.
    Standalone,
    /// `--initial-controllers`.
    Listed(Vec<InitialController>),
    /// `--no-initial-controllers`: the node learns them from a quorum that exists.
    Joining,
}

/// Written `ID@HOST:PORT:DIRECTORY_ID`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InitialController {
    pub id: NodeId,
    pub address: Address,
    pub directory: DirectoryId,
}

impl FromStr for InitialController {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = |reason: &str| format!("expected ID@HOST:PORT:DIRECTORY_ID, but {reason}");
        let (id, rest) = text.trim().split_once('@').ok_or_else(|| malformed("it has no id"))?;
        let id = id.parse().ok().filter(|id| *id >= 0).ok_or_else(|| malformed("its id is not a node id"))?;
        let (address, directory) = rest.rsplit_once(':').ok_or_else(|| malformed("it has no port"))?;
        let directory =
            directory.parse().ok().filter(|uuid: &Uuid| !uuid.is_reserved()).ok_or_else(|| {
                malformed("it does not end in a directory id; make one with `klamm storage random-uuid`")
            })?;
        let address: Address = address.parse().map_err(malformed)?;
        if address.host.is_empty() {
            return Err(malformed("it has no host"));
        }
        Ok(Self { id: NodeId(id), address, directory: DirectoryId(directory) })
    }
}

impl FirstVoters {
    /// The voters to store, if any.
    pub(super) fn resolve(&self, config: &NodeConfig) -> Result<Option<VoterSet>, FormatError> {
        let is_static = !config.quorum.voters.is_empty();
        let controllers = match self {
            Self::Unstated if config.roles.controller && !is_static => {
                return Err(FormatError::usage(
                    "controller.quorum.voters is not set, so say who votes first: pass --standalone, \
                     --initial-controllers or --no-initial-controllers",
                ));
            }
            Self::Unstated | Self::Joining => return Ok(None),
            _ if is_static => {
                return Err(FormatError::usage(
                    "--standalone and --initial-controllers make a dynamic quorum, but \
                     controller.quorum.voters makes a static one; drop the flag, or set \
                     controller.quorum.bootstrap.servers instead",
                ));
            }
            Self::Standalone => vec![this_controller(config)?],
            Self::Listed(controllers) => controllers.clone(),
        };
        let voters = controllers.into_iter().map(|InitialController { id, address, directory }| {
            let listener = config.listeners.controller_name.clone();
            Voter::new(
                id,
                Some(directory),
                vec![Endpoint { listener, host: address.host, port: address.port }],
            )
        });
        VoterSet::new(voters)
            .map(Some)
            .map_err(|error| FormatError::usage(format!("--initial-controllers: {error}")))
    }
}

fn this_controller(config: &NodeConfig) -> Result<InitialController, FormatError> {
    let advertised = config.listeners.controller.first().and_then(|listener| listener.advertised.clone());
    let mut address =
        advertised.ok_or_else(|| FormatError::usage("--standalone needs controller in process.roles"))?;
    if address.host.is_empty() {
        address.host = "localhost".to_owned();
    }
    Ok(InitialController { id: config.node_id, address, directory: random_directory_id() })
}
