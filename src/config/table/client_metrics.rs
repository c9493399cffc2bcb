//! The settings of a subscription to clients' metrics (KIP-714), sorted by name. The parent module explains the rows.

use super::settings;

settings! {
    "interval.ms": Int = "300000", between(100, 3_600_000);
    "match": List = "", client_patterns();
    "metrics": List = "";
}
