//! The life of delegation tokens (KIP-48, KIP-373, KIP-900): created, renewed, expired and swept away.
//!
//! Principals are written `TYPE:NAME`, and times are of the wall clock.

use klamm_config::security::TokenConfig;
use klamm_protocol::ErrorCode;
use klamm_protocol::records::metadata::{DelegationTokenRecord as Token, RemoveDelegationTokenRecord};

use crate::{Controller, Decision, MAX_RECORDS_PER_REQUEST, Turn};

/// Of all the principals in one token.
const MAX_PRINCIPAL_BYTES: usize = i16::MAX as usize;

/// What is to become of a token.
#[derive(Clone, Copy)]
pub enum TokenChange {
    /// For this long, if that is positive and shorter than the usual period.
    Renew(i64),
    /// After this long, or at once if it is negative.
    Expire(i64),
}

impl Controller {
    /// `wanted` has its id, its principals and its time of issue. A lifetime counts if it is positive.
    pub fn create_token(
        &mut self,
        wanted: Token,
        lifetime_ms: i64,
        turn: Turn,
    ) -> Decision<Result<Token, ErrorCode>> {
        let outcome = self.token_config().and_then(|config| {
            let principals = wanted.renewers.iter().chain([&wanted.owner, &wanted.requester]);
            if principals.map(String::len).sum::<usize>() > MAX_PRINCIPAL_BYTES {
                return Err(ErrorCode::INVALID_REQUEST);
            }
            let max_timestamp =
                wanted.issue_timestamp.saturating_add(at_most(config.max_lifetime_ms, lifetime_ms));
            let expiration_timestamp =
                wanted.issue_timestamp.saturating_add(config.renew_period_ms).min(max_timestamp);
            Ok(Token { max_timestamp, expiration_timestamp, ..wanted })
        });
        outcome.iter().for_each(|token| self.journal.write(token.clone()));
        self.journal.decide(turn, outcome)
    }

    /// Gives the token's new end. `id` is `None` if no token has the HMAC that `asker` has shown.
    pub fn change_token(
        &mut self,
        id: Option<&str>,
        asker: &str,
        change: TokenChange,
        now_ms: i64,
        turn: Turn,
    ) -> Decision<Result<i64, ErrorCode>> {
        let outcome = self.token_config().and_then(|config| {
            let token = id.and_then(|id| self.image().delegation_token(id)).cloned();
            let token = token.ok_or(ErrorCode::DELEGATION_TOKEN_NOT_FOUND)?;
            let may_change = token.owner == asker || token.renewers.iter().any(|renewer| renewer == asker);
            let period = match change {
                TokenChange::Renew(_) if has_expired(&token, now_ms) => {
                    return Err(ErrorCode::DELEGATION_TOKEN_EXPIRED);
                }
                _ if !may_change => return Err(ErrorCode::DELEGATION_TOKEN_OWNER_MISMATCH),
                TokenChange::Expire(..0) => {
                    self.journal.write(RemoveDelegationTokenRecord { token_id: token.token_id });
                    return Ok(now_ms);
                }
                _ if has_expired(&token, now_ms) => return Err(ErrorCode::DELEGATION_TOKEN_EXPIRED),
                TokenChange::Expire(period) => period,
                TokenChange::Renew(period) => at_most(config.renew_period_ms, period),
            };
            let expiration_timestamp = now_ms.saturating_add(period).min(token.max_timestamp);
            self.journal.write(Token { expiration_timestamp, ..token });
            Ok(expiration_timestamp)
        });
        self.journal.decide(turn, outcome)
    }

    pub fn sweep_tokens(&mut self, now_ms: i64, turn: Turn) -> Decision<()> {
        let expired = self.image().delegation_tokens().filter(|token| has_expired(token, now_ms));
        let ids = Vec::from_iter(expired.take(MAX_RECORDS_PER_REQUEST).map(|token| token.token_id.clone()));
        ids.into_iter().for_each(|token_id| self.journal.write(RemoveDelegationTokenRecord { token_id }));
        self.journal.decide(turn, ())
    }

    fn token_config(&self) -> Result<TokenConfig, ErrorCode> {
        self.config.security.tokens.clone().ok_or(ErrorCode::DELEGATION_TOKEN_AUTH_DISABLED)
    }
}

fn has_expired(token: &Token, now_ms: i64) -> bool {
    token.expiration_timestamp.min(token.max_timestamp) < now_ms
}

fn at_most(limit: i64, asked: i64) -> i64 {
    if asked > 0 { asked.min(limit) } else { limit }
}
