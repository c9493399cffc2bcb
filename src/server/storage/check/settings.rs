//! What a check says of the settings in the metadata.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use klamm_config::{DeclaredStore, NodeConfig, ResourceKind, Scope, abridge};
use klamm_metadata::{ELR_VERSION, GROUP_VERSION, Image, MetadataVersion, TRANSACTION_VERSION};
use klamm_runtime::fs::Disk;
use klamm_security::scram::Scram;

use super::Report;
use crate::broker::ignored_topic_settings;
use crate::security::Security;
use crate::settings::sealed_overrides;

/// Loads the stores, JAAS settings and key sets as a start does: those of the file, and then those `in_force`.
pub(super) async fn load_security(
    file: &NodeConfig,
    in_force: &NodeConfig,
    image: &Image,
    report: &mut Report,
) {
    let security = Security::default();
    security.adopt(file).await;
    let early = security.check_early(file, image).err();
    security.adopt(in_force).await;
    let (complaints, warnings) = security.findings();
    // Listeners that share a setting share its fault.
    let complaints = BTreeSet::from_iter(early.iter().chain(&complaints).map(ToString::to_string));
    report.blockers.extend(complaints);
    report.notes.extend(BTreeSet::from_iter(warnings.iter().map(|it| in_force.explain(it).to_string())));
    if in_force.security.authorizer.is_none() && image.acls().count() > 0 {
        report.notes.push(
            "the cluster has ACLs, but without authorizer.class.name this node lets everyone do everything"
                .into(),
        );
    }
}

/// `config` is what the node would run with under `image`.
pub(super) fn for_klamm(config: &NodeConfig, image: &Image, report: &mut Report) {
    report.notes.extend(config.left_out.iter().map(|it| format!("Klamm would leave out {it}")));
    let layers = [
        (Scope::Cluster, None, "the cluster's defaults"),
        (Scope::Node, Some(config.node_id), "this node's overrides"),
    ];
    for (scope, id, whose) in layers {
        if let ignored @ [_, ..] = &config.ignored_overrides(scope, image.broker_config(id).keys())[..] {
            let names = Vec::from_iter(ignored.iter().map(|name| name.escape_debug().to_string()));
            report.notes.push(format!("Klamm does not act on these of {whose}: {}", names.join(", ")));
        }
    }
    report.notes.extend(ignored_topic_settings(
        &Image::default(),
        image,
        image.topics().map(|topic| &*topic.name),
    ));
    let subscriptions = Vec::from_iter(image.configured(ResourceKind::ClientMetrics as i8));
    if !subscriptions.is_empty() {
        let names = abridge(subscriptions.iter().map(|name| name.escape_debug()));
        report
            .notes
            .push(format!("Klamm keeps these subscriptions, but collects no metrics from clients: {names}"));
    }
}

pub(super) fn for_kafka(config: &NodeConfig, image: &Image, report: &mut Report) {
    report.blockers.extend(config.unfit_for_kafka());
    if let sealed @ [_, ..] = &sealed_overrides(image, config.node_id)[..] {
        report.blockers.push(format!(
            "these overrides are encrypted, and Kafka would take the cipher text for the password: {}. Start Klamm \
             once with klamm.encrypt.secrets=false and the same password.encoder.secret, which stores them in \
             clear:\n  klamm server FILE --override klamm.encrypt.secrets=false",
            abridge(sealed.iter().map(|name| name.escape_debug()))
        ));
    }
    report.notes.extend(
        oldest_kafka(image).map(|release| format!("the feature levels need Kafka {release} or later")),
    );
    if let own @ [_, ..] = &config.own_settings()[..] {
        report.notes.push(format!("Kafka does not act on these settings of the file: {}", own.join(", ")));
        if own.contains(&"klamm.jaas.file") {
            report.notes.push(
                "give Kafka the JAAS file as -Djava.security.auth.login.config=FILE in KAFKA_OPTS".into(),
            );
        }
    }
}

/// What Klamm's TLS and SASL allow, and Kafka's do not.
pub(super) async fn security_for_kafka(config: &NodeConfig, is_only_voter: bool, report: &mut Report) {
    let mut problems = BTreeSet::new();
    for DeclaredStore { path, type_key, is_declared_pem } in config.declared_stores() {
        let is_pem = match path {
            Some(path) => holds_pem(path).await.unwrap_or(is_declared_pem),
            None => true,
        };
        if is_pem != is_declared_pem {
            let format = if is_pem { "PEM" } else { "PKCS12, or to JKS" };
            let reason = format!("Kafka goes by this type, and the store has another. Set it to {format}");
            problems.insert(config.error(&type_key, reason).to_string());
        }
    }
    report.blockers.extend(problems);

    let quorum = config.security.protections.get(&config.listeners.controller_name);
    let login = quorum.and_then(|it| it.sasl.as_ref()?.login.as_ref());
    if config.roles.controller && !is_only_voter && login.is_some_and(|it| Scram::of(it.mechanism).is_some())
    {
        let reason = "Kafka's controllers cannot log in to each other with SCRAM before their quorum has formed. \
                      Move every node to PLAIN or to certificates first";
        report.blockers.push(config.error("sasl.mechanism.controller.protocol", reason).to_string());
    }
}

async fn holds_pem(path: &Path) -> io::Result<bool> {
    const BEGIN: &[u8] = b"-----BEGIN ";
    const SEARCHED_BYTES: u64 = 64 << 10;
    let file = Disk::inline().open_read(path).await?;
    let head = file.read_at(0, file.len().await?.min(SEARCHED_BYTES) as usize).await?;
    Ok(head.windows(BEGIN.len()).any(|bytes| bytes == BEGIN))
}

/// The first release that has all of the finalised levels.
fn oldest_kafka(image: &Image) -> Option<String> {
    let features = image.features();
    let mut version = features.metadata_version()?;
    if [ELR_VERSION, GROUP_VERSION, TRANSACTION_VERSION].iter().any(|name| features.level(name) > 0) {
        version = version.max(MetadataVersion::from_release("4.0-IV0")?);
    }
    Some(version.to_string().split('-').next()?.to_owned())
}
