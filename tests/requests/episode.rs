//! Sequences of requests about one topic, group or transaction.

use klamm_protocol::ApiKey as K;
use klamm_protocol::messages::ApiVersion;

use crate::Step;
use crate::dice::Dice;

const MOST_STEPS: usize = 12;
const VARIETY_BYTES: usize = 12;
const TWIST_BYTES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listener {
    Broker,
    Controller,
}

/// APIs that bear on each other, and the requests that set their scene once it has a topic with a record.
struct Family {
    opening: &'static [(K, i16)],
    keys: &'static [K],
}

#[rustfmt::skip]
const FAMILIES: [Family; 9] = [
    Family {
        opening: &[(K::INIT_PRODUCER_ID, 4), (K::ADD_PARTITIONS_TO_TXN, 3), (K::PRODUCE, 11)],
        keys: &[
            K::INIT_PRODUCER_ID, K::ADD_PARTITIONS_TO_TXN, K::ADD_OFFSETS_TO_TXN, K::TXN_OFFSET_COMMIT, K::END_TXN,
            K::WRITE_TXN_MARKERS, K::DESCRIBE_TRANSACTIONS, K::LIST_TRANSACTIONS, K::DESCRIBE_PRODUCERS, K::PRODUCE,
            K::FETCH, K::LIST_OFFSETS, K::OFFSET_FETCH,
        ],
    },
    Family {
        opening: &[(K::PRODUCE, 9)],
        keys: &[K::PRODUCE, K::FETCH, K::LIST_OFFSETS, K::OFFSET_FOR_LEADER_EPOCH, K::DELETE_RECORDS],
    },
    Family {
        opening: &[(K::JOIN_GROUP, 3), (K::SYNC_GROUP, 3), (K::OFFSET_COMMIT, 8)],
        keys: &[
            K::FIND_COORDINATOR, K::JOIN_GROUP, K::SYNC_GROUP, K::HEARTBEAT, K::LEAVE_GROUP, K::OFFSET_COMMIT,
            K::OFFSET_FETCH, K::OFFSET_DELETE, K::DESCRIBE_GROUPS, K::LIST_GROUPS, K::DELETE_GROUPS,
        ],
    },
    Family {
        opening: &[(K::CONSUMER_GROUP_HEARTBEAT, 1), (K::OFFSET_COMMIT, 9)],
        keys: &[
            K::CONSUMER_GROUP_HEARTBEAT, K::CONSUMER_GROUP_DESCRIBE, K::OFFSET_COMMIT, K::OFFSET_FETCH,
            K::OFFSET_DELETE, K::DESCRIBE_GROUPS, K::LIST_GROUPS, K::DELETE_GROUPS, K::LEAVE_GROUP, K::HEARTBEAT,
        ],
    },
    Family {
        opening: &[],
        keys: &[
            K::METADATA, K::CREATE_TOPICS, K::DELETE_TOPICS, K::CREATE_PARTITIONS, K::DESCRIBE_TOPIC_PARTITIONS,
            K::ELECT_LEADERS, K::ALTER_PARTITION_REASSIGNMENTS, K::LIST_PARTITION_REASSIGNMENTS,
            K::DESCRIBE_LOG_DIRS, K::ALTER_REPLICA_LOG_DIRS,
        ],
    },
    Family {
        opening: &[],
        keys: &[K::DESCRIBE_CONFIGS, K::ALTER_CONFIGS, K::INCREMENTAL_ALTER_CONFIGS, K::LIST_CONFIG_RESOURCES],
    },
    Family {
        opening: &[(K::CREATE_ACLS, 3), (K::ALTER_CLIENT_QUOTAS, 1), (K::ALTER_USER_SCRAM_CREDENTIALS, 0)],
        keys: &[
            K::CREATE_ACLS, K::DESCRIBE_ACLS, K::DELETE_ACLS, K::ALTER_CLIENT_QUOTAS, K::DESCRIBE_CLIENT_QUOTAS,
            K::ALTER_USER_SCRAM_CREDENTIALS, K::DESCRIBE_USER_SCRAM_CREDENTIALS,
        ],
    },
    Family {
        opening: &[(K::CREATE_DELEGATION_TOKEN, 3)],
        keys: &[
            K::CREATE_DELEGATION_TOKEN, K::RENEW_DELEGATION_TOKEN, K::EXPIRE_DELEGATION_TOKEN,
            K::DESCRIBE_DELEGATION_TOKEN,
        ],
    },
    Family {
        opening: &[(K::BROKER_REGISTRATION, 4)],
        keys: &[
            K::BROKER_REGISTRATION, K::BROKER_HEARTBEAT, K::UNREGISTER_BROKER, K::ALTER_PARTITION,
            K::ALLOCATE_PRODUCER_IDS, K::ASSIGN_REPLICAS_TO_DIRS,
        ],
    },
];

pub struct Episode {
    pub steps: Vec<Step>,
}

impl Episode {
    /// Half of the steps that follow the opening are `key` at `version`. The others are related APIs among `served`,
    /// which is what `listener` advertises. A step has up to `most_oddities` odd values.
    pub fn draw(
        (key, version): (K, i16),
        (listener, served): (Listener, &[ApiVersion]),
        most_oddities: usize,
        bytes: &[u8],
    ) -> Self {
        let mut dice = Dice::new(bytes);
        let mut families = Vec::from_iter(FAMILIES.iter().filter(|family| family.keys.contains(&key)));
        // A controller serves Fetch for its own log.
        families.retain(|_| (key, listener) != (K::FETCH, Listener::Controller));
        let family = (!families.is_empty()).then(|| dice.pick(&families));
        let is_related =
            |api: &&ApiVersion| family.map_or(api.api_key == key, |it| it.keys.contains(&api.api_key));
        let related = Vec::from_iter(served.iter().filter(is_related));

        let plain = |&(key, version): &(K, i16)| {
            let listener =
                if key == K::BROKER_REGISTRATION { Listener::Controller } else { Listener::Broker };
            Step::plain(key, version, listener)
        };
        let opening = [(K::CREATE_TOPICS, 7), (K::PRODUCE, 9)].iter();
        let mut steps = Vec::from_iter(opening.chain(family.map_or(&[][..], |it| it.opening)).map(plain));
        for _ in 0..MOST_STEPS {
            let other = dice.pick(&related);
            let other = (other.api_key, dice.pick(&Vec::from_iter(other.min_version..=other.max_version)));
            let (key, version) = dice.pick(&[(key, version), other]);
            let twists = Vec::from_iter(
                (0..dice.below(3 * most_oddities).div_ceil(3)).map(|_| dice.bytes(TWIST_BYTES)),
            );
            steps.push(Step {
                variety: dice.bytes(VARIETY_BYTES),
                twists,
                ..Step::plain(key, version, listener)
            });
            if dice.is_spent() {
                break;
            }
        }
        Self { steps }
    }
}
