//! Copying the znodes from a live ensemble. It only reads.
//!
//! ZooKeeper gives no snapshot, so the tree is read twice, and both copies must be the same. The client library
//! has sockets and timers of its own, outside `klamm-runtime`, so nothing that the simulator builds may use this.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use klamm_runtime::time;
use zookeeper_client::{Client, Error, SaslOptions};

use crate::tree::{Tree, Znode};
use crate::{Login, ROOTS};

/// How long a server may be silent before the next is tried, at most, and how long to look for one.
const SESSION_TIMEOUT: Duration = Duration::from_secs(30);
/// The limit for any one answer, including the library's attempts to connect again.
const PATIENCE: Duration = Duration::from_secs(60);
/// Requests in flight. A server slows its clients down at 1,000.
const WINDOW: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("--zookeeper must be HOST:PORT[,HOST:PORT...][/CHROOT]: {0}")]
    Address(String),
    #[error(
        "no session with ZooKeeper could be opened: {0}. Check that it runs, and that this is its plain client port"
    )]
    Unreachable(String),
    #[error(
        "ZooKeeper refused the login. Check the user and the password, and that it takes this kind of login"
    )]
    Login,
    #[error(
        "ZooKeeper does not let this session read {0:?}. Log in as the brokers do with --jaas, or with --digest"
    )]
    Forbidden(String),
    #[error("reading {0:?} from ZooKeeper failed: {1}. Nothing was changed, so try again")]
    Lost(String, String),
    #[error("{0:?} changed while ZooKeeper was being read. Stop whatever still writes to it, and try again")]
    Changed(String),
}

/// `address` is as `zookeeper.connect`.
pub async fn read(address: &str, login: Login) -> Result<Tree, ReadError> {
    let client = connect(address, login).await?;
    let tree = copy(&client).await?;
    // While brokers run it does change, and they are the thing to tell of.
    if tree.has_brokers() {
        return Ok(tree);
    }
    let again = copy(&client).await?;
    match tree.0.keys().chain(again.0.keys()).find(|path| tree.get(path) != again.get(path)) {
        Some(path) => Err(ReadError::Changed(path.clone())),
        None => Ok(tree),
    }
}

async fn connect(address: &str, login: Login) -> Result<Client, ReadError> {
    let connector = Client::connector().with_session_timeout(SESSION_TIMEOUT).with_fail_eagerly();
    let connector = match login {
        Login::Anonymous => connector,
        Login::Sasl { user, password } => connector.with_sasl(SaslOptions::digest_md5(user, password)),
        Login::Digest(pair) => connector.with_auth("digest", pair.as_bytes()),
    };
    let address = address.replace(char::is_whitespace, "");
    match time::timeout(PATIENCE, connector.connect(&address)).await.unwrap_or(Err(Error::Timeout)) {
        Ok(client) => Ok(client),
        Err(Error::BadArguments(problem)) => Err(ReadError::Address(problem.to_string())),
        Err(Error::AuthFailed) => Err(ReadError::Login),
        Err(Error::NoHosts) => Err(ReadError::Unreachable("no server answers as one".into())),
        Err(error) => Err(ReadError::Unreachable(error.to_string())),
    }
}

/// Goes down one level at a time.
async fn copy(client: &Client) -> Result<Tree, ReadError> {
    // The server at hand may lag behind its leader.
    answer("/", client.sync("/")).await?;
    let (mut tree, mut level) = (Tree::default(), Vec::from(ROOTS.map(String::from)));
    while !level.is_empty() {
        let mut visits =
            stream::iter(std::mem::take(&mut level)).map(|path| visit(client, path)).buffered(WINDOW);
        while let Some(visited) = visits.try_next().await? {
            let Some((path, znode, children)) = visited else { continue };
            level.extend(children.iter().map(|child| format!("{path}/{child}")));
            tree.0.insert(path, znode);
        }
    }
    Ok(tree)
}

async fn visit(client: &Client, path: String) -> Result<Option<(String, Znode, Vec<String>)>, ReadError> {
    let Some((data, stat)) = answer(&path, client.get_data(&path)).await? else { return Ok(None) };
    let children = match stat.num_children {
        0 => Vec::new(),
        _ => answer(&path, client.list_children(&path)).await?.unwrap_or_default(),
    };
    Ok(Some((path, Znode { data, version: stat.version }, children)))
}

/// `None` if there is no such znode.
async fn answer<T>(
    path: &str,
    request: impl Future<Output = Result<T, Error>>,
) -> Result<Option<T>, ReadError> {
    match time::timeout(PATIENCE, request).await.unwrap_or(Err(Error::Timeout)) {
        Ok(answer) => Ok(Some(answer)),
        Err(Error::NoNode) => Ok(None),
        Err(Error::NoAuth) => Err(ReadError::Forbidden(path.to_owned())),
        Err(Error::AuthFailed) => Err(ReadError::Login),
        Err(error) => Err(ReadError::Lost(path.to_owned(), error.to_string())),
    }
}
