//! What the scenario `security` adds to a plan: logins, a warden who changes passwords and ACLs, and guests.

use klamm_runtime::sim::Rng;

use super::Theme;
use crate::plan::security::{Logins, OPEN_WITHOUT_ACLS};
use crate::plan::{Aim, ClientKind, ClientSpec, Plan, Scenario, choose};

pub(super) const THEME: Theme = Theme {
    scenario: Scenario::Security,
    aims: &[Aim::ControllerFailover, Aim::Fencing, Aim::Mix],
    share_of_mix: 25,
    add,
};

fn add(plan: &mut Plan, rng: &mut Rng) {
    plan.cluster.logins = Some(rng.pick(&[Logins::Plain, Logins::Plain, Logins::Scram]));
    plan.cluster.settings.extend(choose(rng, &[(OPEN_WITHOUT_ACLS, &["", "true"])]));
    let until = plan.clients[0].until;
    let kinds =
        [("warden", ClientKind::Warden), ("guest-0", ClientKind::Guest), ("guest-1", ClientKind::Guest)];
    plan.clients.extend(kinds.map(|(name, kind)| ClientSpec { name: name.into(), kind, until }));
}
