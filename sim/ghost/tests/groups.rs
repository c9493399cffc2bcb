use super::*;

fn share(client: &str, proposal: u64) -> Assignment {
    Assignment { generation: 1, client: client.into(), members: 2, proposal, at: 0 }
}

#[test]
fn a_generation_has_one_leader_and_one_assignment() {
    let (mut groups, now) = (Groups::default(), Moment::default());
    groups.leads("g", 1, "a", now).unwrap();
    assert_eq!(broken(groups.leads("g", 1, "b", now)), "G1");
    groups.synced("g", 1, "a", &share("a", 7), now).unwrap();
    assert_eq!(broken(groups.synced("g", 1, "b", &share("a", 7), now)), "G1");
    assert_eq!(broken(groups.synced("g", 1, "b", &share("b", 8), now)), "G1");
}

#[test]
fn generations_start_again_only_in_a_group_that_has_expired() {
    let (mut groups, now) = (Groups::default(), Moment::default());
    groups.leads("g", 1, "a", now).unwrap();
    groups.removed("other", now);
    assert_eq!(broken(groups.leads("g", 1, "b", now)), "G1");
    groups.removed("g", now);
    groups.leads("g", 1, "b", now).unwrap();
}

#[test]
fn a_stale_commit_is_refused_and_a_refused_one_is_never_read() {
    let (mut groups, now) = (Groups::default(), Moment::default());
    let offset = groups.commit("g", 0, now);
    assert_eq!(broken(groups.commit_accepted(offset, true, now)), "G2");
    groups.commit_refused(offset);
    assert_eq!(broken(groups.offset_read("g", 0, Some(offset), now)), "G2");
}

#[test]
fn an_acknowledged_offset_stays_until_it_is_overwritten_or_its_log_forks() {
    let mut ghost = Story::new().ghost;
    let [old, new] = [(); 2].map(|()| {
        let (sent, acked) = (ghost.now(), ghost.now());
        let offset = ghost.groups.commit("g", 0, sent);
        ghost.groups.commit_accepted(offset, false, acked).unwrap();
        offset
    });
    ghost.node_starts(FIRST);
    let asked = ghost.now();
    ghost.groups.offset_read("g", 0, Some(new), asked).unwrap();
    for wrong in [None, Some(old), Some(Offset(99))] {
        assert_eq!(broken(ghost.groups.offset_read("g", 0, wrong, asked)), "G3");
    }
    ghost.now.group_losses += 1;
    let asked = ghost.now();
    ghost.groups.offset_read("g", 0, Some(old), asked).unwrap();
}

#[test]
fn a_group_has_settled_when_all_its_members_hold_one_assignment() {
    let mut ghost = Story::new().ghost;
    let (healed, later) = (ghost.now(), ghost.now());
    let groups = &mut ghost.groups;
    groups.expect_member("g", "a");
    groups.expect_member("g", "b");
    groups.heartbeat_accepted("g", &share("a", 7), later);
    assert_eq!(broken(groups.check_settled(healed)), "L6");
    groups.heartbeat_accepted("g", &share("b", 6), later);
    assert_eq!(broken(groups.check_settled(healed)), "L6");
    groups.heartbeat_accepted("g", &share("b", 7), later);
    groups.check_settled(healed).unwrap();
}

#[test]
fn a_member_is_left_out_only_by_a_proposal_that_went_unanswered() {
    let mut groups = crate::ghost::groups::Groups::default();
    let part = |client: &str, proposal| Assignment {
        generation: 2,
        client: client.into(),
        proposal,
        ..Default::default()
    };
    groups.proposed("red", &[part("a", 1), part("b", 1)]);
    assert_eq!(groups.left_out("red", 2, "b").unwrap_err().invariant, "G1");
    groups.proposed("red", &[part("a", 2)]);
    groups.left_out("red", 2, "b").unwrap();
    assert!(groups.left_out("red", 3, "b").is_err());
    groups.proposal_answered("red", &part("a", 2));
    assert!(groups.left_out("red", 2, "b").is_err());
}
