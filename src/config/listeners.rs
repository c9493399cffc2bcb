//! Listeners, what is advertised for them, and how they must fit the node's roles (KIP-103, KIP-631).

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::address::Address;
use crate::error::{ConfigError, quote};
use crate::layers::Layers;
use crate::overrides::LISTENER_SETTINGS;
use crate::quotas::connection_rate;
use crate::table::broker::*;
use crate::table::{self, Key};
use crate::value::trim;
use crate::views::Roles;

/// The numbers are those of registration requests and records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i16)]
pub enum SecurityProtocol {
    Plaintext = 0,
    Ssl = 1,
    SaslPlaintext = 2,
    SaslSsl = 3,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// In upper case.
    pub name: String,
    pub protocol: SecurityProtocol,
    /// What to bind. An empty host means every interface, and port 0 any free port.
    pub bind: Address,
    /// What to tell others, if anything. An empty host stands for this machine's name, and port 0 for the
    /// port that was bound.
    pub advertised: Option<Address>,
    /// `listener.name.NAME.max.connections`, which applies on top of the node's limit.
    pub max_connections: usize,
    /// The same for `max.connection.creation.rate`. `None` is no limit.
    pub connection_rate: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listeners {
    /// For clients and other brokers. Empty exactly if the node is no broker.
    pub broker: Vec<Listener>,
    /// In the order of `controller.listener.names`, all advertised. Empty exactly if the node is no
    /// controller.
    pub controller: Vec<Listener>,
    /// The listener on which this node reaches controllers.
    pub controller_name: String,
    pub controller_protocol: SecurityProtocol,
    /// The listener on which brokers reach each other.
    pub inter_broker_name: String,
}

impl SecurityProtocol {
    pub fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    pub fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        match name.to_ascii_uppercase().as_str() {
            "PLAINTEXT" => Some(Self::Plaintext),
            "SSL" => Some(Self::Ssl),
            "SASL_PLAINTEXT" => Some(Self::SaslPlaintext),
            "SASL_SSL" => Some(Self::SaslSsl),
            _ => None,
        }
    }
}

type Endpoints = Vec<(String, Address)>;

impl Listeners {
    pub(crate) fn read(layers: &Layers, roles: Roles) -> Result<Self, ConfigError> {
        let bound = endpoints(layers, LISTENERS)?.unwrap_or_default();
        check_ports(&bound).map_err(|reason| layers.error(LISTENERS.name, reason))?;
        let advertised = endpoints(layers, ADVERTISED_LISTENERS)?;
        let controller_names: Vec<_> =
            layers.get(CONTROLLER_LISTENER_NAMES).iter().map(|name| name.to_uppercase()).collect();
        let protocols = protocols(layers, &bound, &controller_names)?;

        let (mut broker, mut controller) = (Vec::new(), Vec::new());
        for (name, bind) in &bound {
            let is_controller = controller_names.contains(name);
            let listed = advertised.iter().flatten().find(|(other, _)| other == name);
            let advertised = match listed {
                Some((_, address)) => Some(address.clone()),
                None if is_controller && bind.host == "0.0.0.0" => {
                    Some(Address { host: String::new(), ..*bind })
                }
                None => (is_controller || advertised.is_none()).then(|| bind.clone()),
            };
            let listener = Listener {
                name: name.clone(),
                protocol: protocol_of(layers, &protocols, LISTENERS.name, name)?,
                bind: bind.clone(),
                advertised,
                max_connections: (layers.of_listener(name, MAX_CONNECTIONS))
                    .map_or(usize::MAX, |count| count.unsigned_abs() as usize),
                connection_rate: layers
                    .of_listener(name, MAX_CONNECTION_CREATION_RATE)
                    .and_then(connection_rate),
            };
            if is_controller { &mut controller } else { &mut broker }.push(listener);
        }
        controller.sort_by_key(|listener| controller_names.iter().position(|name| *name == listener.name));
        for name in &controller_names {
            protocol_of(layers, &protocols, CONTROLLER_LISTENER_NAMES.name, name)?;
        }

        let mut listeners = Self {
            broker,
            controller,
            controller_name: controller_names[0].clone(),
            controller_protocol: protocols[&controller_names[0]],
            inter_broker_name: inter_broker_name(layers)?,
        };
        listeners.check_roles(layers, roles, &controller_names)?;
        listeners.check_advertised(layers, roles, advertised.as_ref(), &controller_names)?;
        if LISTENER_SETTINGS.iter().any(|&name| layers.broker.contains_key(name)) {
            listeners.keep_controllers(layers, roles, advertised.as_ref())?;
        }
        Ok(listeners)
    }

    /// The quorum runs before any override can be read, so its listeners are always those of the file. An
    /// override of `advertised.listeners` may leave them out.
    fn keep_controllers(
        &mut self,
        layers: &Layers,
        roles: Roles,
        listed: Option<&Endpoints>,
    ) -> Result<(), ConfigError> {
        let of_file = Self::read(&Layers { file: layers.file.clone(), ..Layers::default() }, roles)?;
        if self.controller_protocol != of_file.controller_protocol {
            let reason = "the controllers' protocol changes only in the file, with a restart";
            return Err(layers.error(LISTENER_SECURITY_PROTOCOL_MAP.name, reason));
        }
        for (listener, fixed) in self.controller.iter_mut().zip(of_file.controller) {
            let is_listed = listed.into_iter().flatten().any(|(name, _)| *name == listener.name);
            let key =
                match (listener.bind == fixed.bind, !is_listed || listener.advertised == fixed.advertised) {
                    _ if listener.protocol != fixed.protocol => LISTENER_SECURITY_PROTOCOL_MAP.name,
                    (true, true) => {
                        listener.advertised = fixed.advertised;
                        continue;
                    }
                    (false, _) => LISTENERS.name,
                    (true, false) => ADVERTISED_LISTENERS.name,
                };
            let reason =
                format!("{} is a controller's listener; change it in the file, and restart", fixed.name);
            return Err(layers.error(key, reason));
        }
        Ok(())
    }

    /// Whether `key`, which has a listener prefix, changes anything.
    pub(crate) fn acts_on(&self, key: &str) -> bool {
        table::for_listener(key).is_some_and(|(name, setting)| {
            [MAX_CONNECTIONS.name, MAX_CONNECTION_CREATION_RATE.name].contains(&setting.name)
                && self
                    .broker
                    .iter()
                    .chain(&self.controller)
                    .any(|listener| listener.name.to_lowercase() == name)
        })
    }

    fn check_roles(
        &self,
        layers: &Layers,
        roles: Roles,
        controller_names: &[String],
    ) -> Result<(), ConfigError> {
        let unbound = controller_names.iter().find(|name| self.controller.iter().all(|l| l.name != **name));
        let reason = match (self.broker.first(), self.controller.first(), unbound) {
            (_, _, Some(name)) if roles.controller => format!(
                "a controller must listen on every name in controller.listener.names; add {name}://HOST:PORT"
            ),
            (_, Some(Listener { name, .. }), _) if !roles.controller => {
                format!(
                    "{name} is in controller.listener.names, but process.roles has no controller; remove it"
                )
            }
            (Some(Listener { name, .. }), _, _) if !roles.broker => {
                format!(
                    "{name} is not in controller.listener.names, and process.roles has no broker; remove it here"
                )
            }
            (None, _, _) if roles.broker => {
                "a broker needs a listener that is not a controller's; add PLAINTEXT://:9092".to_owned()
            }
            _ => return Ok(()),
        };
        Err(layers.error(LISTENERS.name, reason))
    }

    fn check_advertised(
        &self,
        layers: &Layers,
        roles: Roles,
        listed: Option<&Endpoints>,
        controller_names: &[String],
    ) -> Result<(), ConfigError> {
        let key = if listed.is_some() { ADVERTISED_LISTENERS.name } else { LISTENERS.name };
        let refuse = |key, reason: String| Err(layers.error(key, reason));
        for listener in self.broker.iter().chain(&self.controller) {
            if listener.advertised.as_ref().is_some_and(|address| address.host == "0.0.0.0") {
                let fix = "give it a host that clients can reach in advertised.listeners";
                return refuse(key, format!("{} would be advertised as 0.0.0.0; {fix}", listener.name));
            }
        }
        if !roles.broker {
            return Ok(());
        }
        for (name, _) in listed.into_iter().flatten() {
            if !controller_names.contains(name) && self.broker.iter().all(|listener| listener.name != *name) {
                return refuse(key, format!("{name} is not in listeners; add it there or remove it here"));
            }
        }
        let advertised = self.broker.iter().filter(|listener| listener.advertised.is_some());
        let names: Vec<_> = advertised.map(|listener| listener.name.as_str()).collect();
        if names.is_empty() {
            return refuse(key, "a broker must advertise a listener that is not a controller's".to_owned());
        }
        if !names.contains(&self.inter_broker_name.as_str()) {
            let reason = format!(
                "brokers would reach each other on {}, which is not an advertised broker listener; \
                 name one of {}",
                quote(&self.inter_broker_name),
                names.join(", ")
            );
            return refuse(INTER_BROKER_LISTENER_NAME.name, reason);
        }
        Ok(())
    }
}

/// The checks that each of the listener settings has to pass by itself.
pub(crate) fn check_syntax(layers: &Layers) -> Result<(), ConfigError> {
    let bound = endpoints(layers, LISTENERS)?.unwrap_or_default();
    check_ports(&bound).map_err(|reason| layers.error(LISTENERS.name, reason))?;
    let advertised = endpoints(layers, ADVERTISED_LISTENERS)?.unwrap_or_default();
    if let Some((name, _)) = advertised.iter().find(|(_, address)| address.host == "0.0.0.0") {
        let reason = format!("{name} would be advertised as 0.0.0.0; give it a host that clients can reach");
        return Err(layers.error(ADVERTISED_LISTENERS.name, reason));
    }
    protocols(layers, &bound, &[]).map(drop)
}

/// Splits `NAME://host:port`.
pub(crate) fn endpoint(text: &str) -> Result<(String, Address), &'static str> {
    let (name, address) = text.rsplit_once("://").ok_or("it has no name")?;
    if name.is_empty() || name.chars().any(char::is_control) {
        return Err("it has no usable name");
    }
    Ok((name.to_uppercase(), address.parse()?))
}

fn endpoints(layers: &Layers, key: Key<Vec<String>>) -> Result<Option<Endpoints>, ConfigError> {
    let setting = key.name;
    let Some(items) = layers.optional(key) else { return Ok(None) };
    let mut endpoints = Endpoints::new();
    for item in items {
        let (name, address) = endpoint(&item).map_err(|reason| {
            layers.error(setting, format!("{} is not of the form NAME://HOST:PORT: {reason}", quote(&item)))
        })?;
        if endpoints.iter().any(|(other, _)| *other == name) {
            return Err(
                layers.error(setting, format!("{name} appears twice; give each listener its own name"))
            );
        }
        endpoints.push((name, address));
    }
    Ok(Some(endpoints))
}

/// Two listeners may share a port only if one is on an IPv4 address and the other on IPv6 (KIP-797).
fn check_ports(bound: &Endpoints) -> Result<(), String> {
    let is_v4 = |address: &Address| address.host.parse::<IpAddr>().ok().map(|ip| ip.is_ipv4());
    for (index, (name, address)) in bound.iter().enumerate() {
        for (earlier, other) in &bound[..index] {
            let two_families = is_v4(address).zip(is_v4(other)).is_some_and(|(one, two)| one != two);
            if address.port != 0 && address.port == other.port && !two_families {
                return Err(format!(
                    "{earlier} and {name} both use port {}; give each its own",
                    address.port
                ));
            }
        }
    }
    Ok(())
}

fn protocols(
    layers: &Layers,
    bound: &Endpoints,
    controller_names: &[String],
) -> Result<BTreeMap<String, SecurityProtocol>, ConfigError> {
    let key = LISTENER_SECURITY_PROTOCOL_MAP.name;
    let mut protocols = BTreeMap::new();
    for item in layers.get(LISTENER_SECURITY_PROTOCOL_MAP).split_terminator(',') {
        let pair = item.rsplit_once(':').and_then(|(name, protocol)| {
            Some((trim(name).to_uppercase(), SecurityProtocol::named(trim(protocol))?))
        });
        let Some((name, protocol)) = pair else {
            let expected = "NAME:PROTOCOL with one of PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL";
            return Err(layers.error(key, format!("{} is not {expected}", quote(item))));
        };
        protocols.insert(name, protocol);
    }
    // With no map and no sign of security, controller listeners are plain.
    let is_secure =
        |name: &String| SecurityProtocol::named(name).is_some_and(|p| p != SecurityProtocol::Plaintext);
    let mut names = bound.iter().map(|(name, _)| name).chain(controller_names);
    if !layers.is_set(key) && !names.any(is_secure) {
        protocols.extend(controller_names.iter().map(|name| (name.clone(), SecurityProtocol::Plaintext)));
    }
    Ok(protocols)
}

/// The protocol of the listener `name`, which the setting `used_in` mentions.
fn protocol_of(
    layers: &Layers,
    protocols: &BTreeMap<String, SecurityProtocol>,
    used_in: &str,
    name: &str,
) -> Result<SecurityProtocol, ConfigError> {
    protocols.get(name).copied().ok_or_else(|| {
        let shown = name.escape_debug();
        let fix = format!("add {shown}:PLAINTEXT to listener.security.protocol.map");
        layers.error(used_in, format!("{shown} has no security protocol; {fix}"))
    })
}

fn inter_broker_name(layers: &Layers) -> Result<String, ConfigError> {
    match layers.optional(INTER_BROKER_LISTENER_NAME) {
        Some(_) if layers.is_set(SECURITY_INTER_BROKER_PROTOCOL.name) => Err(layers.error(
            SECURITY_INTER_BROKER_PROTOCOL.name,
            "inter.broker.listener.name is set too; keep only that",
        )),
        Some(name) => Ok(name.to_uppercase()),
        None => Ok(layers.get(SECURITY_INTER_BROKER_PROTOCOL)),
    }
}
