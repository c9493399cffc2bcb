//! The feature levels that a new cluster starts with (KIP-1022).

use klamm_config::NodeConfig;
use klamm_metadata::{ELR_VERSION, FEATURES, Feature, KRAFT_VERSION, METADATA_VERSION, MetadataVersion};

use super::{FirstVoters, FormatError, FormatOptions};

/// Checks every level asked for, and returns the `metadata.version`, from which the defaults of the others
/// follow. `kraft.version` follows from how the voters are given.
pub(super) fn choose(config: &NodeConfig, options: &FormatOptions) -> Result<MetadataVersion, FormatError> {
    let mut version = match &options.release {
        None => MetadataVersion::LATEST,
        Some(release) => MetadataVersion::from_release(release).ok_or_else(|| {
            let known: Vec<_> = MetadataVersion::all().map(|version| version.to_string()).collect();
            FormatError::usage(format!(
                "--release-version {release:?} is not supported; use one of {}",
                known.join(", ")
            ))
        })?,
    };
    let mut elr = None;
    for (name, level) in &options.features {
        let refuse =
            |reason: &str| FormatError::usage(format!("--feature {}={level}: {reason}", name.escape_debug()));
        let Some(feature) = Feature::named(name) else {
            let known: Vec<_> = FEATURES.iter().map(|feature| feature.name).collect();
            return Err(refuse(&format!("no such feature; there are {}", known.join(", "))));
        };
        if !feature.supports(*level) {
            return Err(refuse(&match (feature.min, feature.max) {
                (_, 0) => "Klamm does not have this feature yet, so its level must be 0".to_owned(),
                (min, max) => format!("Klamm supports levels {min} to {max}"),
            }));
        }
        match feature.name {
            METADATA_VERSION if options.release.is_some() => {
                return Err(refuse("--release-version sets this too; give only one of them"));
            }
            METADATA_VERSION => {
                version = MetadataVersion::from_level(*level).expect("the level is supported")
            }
            KRAFT_VERSION => check_kraft_version(config, &options.voters, *level).map_err(refuse)?,
            ELR_VERSION => elr = Some(*level > 0),
            _ => {}
        }
    }
    if elr == Some(true) && !version.allows_elr() {
        return Err(FormatError::usage(format!(
            "--feature {ELR_VERSION}=1 needs {METADATA_VERSION} 4.0-IV1 or later, not {version}"
        )));
    }
    Ok(version)
}

fn check_kraft_version(config: &NodeConfig, voters: &FirstVoters, level: i16) -> Result<(), &'static str> {
    match (config.quorum.voters.is_empty(), level) {
        (false, 1..) => Err("controller.quorum.voters makes the quorum static, which is level 0"),
        (true, 0) if *voters != FirstVoters::Unstated => {
            Err("a dynamic quorum needs level 1; leave this flag out")
        }
        _ => Ok(()),
    }
}
