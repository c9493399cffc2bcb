//! Creating, renewing, expiring and describing delegation tokens (KIP-48, KIP-373).
//!
//! A broker forwards a change, and answers once logins on it follow the change.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use klamm_controller::TokenChange;
use klamm_protocol::messages::*;
use klamm_protocol::records::metadata::DelegationTokenRecord as Token;
use klamm_protocol::{ErrorCode, Uuid};
use klamm_runtime::{random, time};
use klamm_security::{Principal, TokenKey};

use super::dispatch::Node;
use super::envelope::{Enclosed, Opened};
use super::forward::{deadline_after, forward, wait_to_see};
use super::guards::Guarded;
use super::rights::{Operation, Resource};
use super::{Broker, Call, ControllerApis};

/// A request that changes a token.
pub(super) trait Changing: Guarded {
    fn decide(
        self,
        node: &ControllerApis,
        call: &Call,
    ) -> impl Future<Output = Result<Self::Response, ErrorCode>> + Send;

    fn refuse(error_code: ErrorCode, asker: &Principal) -> Self::Response;

    /// After a success, the token's HMAC and its new end, which it has none of once it is gone.
    fn effect<'a>(&'a self, response: &'a Self::Response) -> Option<(&'a [u8], Option<i64>)>;
}

pub(super) async fn on_broker<R: Changing>(broker: Arc<Broker>, call: Call, request: R) -> R::Response {
    let deadline = deadline_after(0);
    let forwarded = async {
        check_login(&call)?;
        forward(&broker, &call, &request, call.version, deadline).await.map_err(|refusal| refusal.code)
    };
    let response = forwarded.await.unwrap_or_else(|code| R::refuse(code, call.peer.principal()));
    if let (Some((hmac, end)), Ok(key)) = (request.effect(&response), key_of(&*broker)) {
        wait_to_see(&broker, deadline, |image| {
            key.find(image, hmac).map(|it| it.expiration_timestamp) == end
        })
        .await;
    }
    response
}

pub(super) async fn on_controller<R: Changing>(
    node: Arc<ControllerApis>,
    call: Call,
    request: R,
) -> R::Response {
    request.decide(&node, &call).await.unwrap_or_else(|code| R::refuse(code, call.peer.principal()))
}

pub(super) fn open<R: Changing>(node: Arc<ControllerApis>, enclosed: Enclosed) -> Opened {
    enclosed.answer(|call, request: R| async move {
        match request.decide(&node, &call).await {
            Err(code) if code != ErrorCode::NOT_CONTROLLER => Ok(R::refuse(code, call.peer.principal())),
            outcome => outcome,
        }
    })
}

impl Changing for CreateDelegationTokenRequest {
    async fn decide(self, node: &ControllerApis, call: &Call) -> Result<Self::Response, ErrorCode> {
        let requester = check_login(call)?;
        let owner = match self.owner_principal_name.as_deref().filter(|name| !name.is_empty()) {
            Some(name) => Principal::new(self.owner_principal_type.as_deref().unwrap_or_default(), name),
            None => requester.clone(),
        };
        if owner != *requester {
            call.rights.need(Operation::CreateTokens, Resource::User(owner.as_str()))?;
        }
        let renewers = Vec::from_iter(self.renewers.iter().map(principal_of));
        if !renewers.iter().chain([&owner]).all(Principal::is_user) {
            return Err(ErrorCode::INVALID_PRINCIPAL_TYPE);
        }
        let (key, lifetime_ms) = (key_of(node)?, self.max_lifetime_ms);
        let wanted = Token {
            token_id: Uuid::from_random(random::u128()).to_string(),
            owner: owner.as_str().to_owned(),
            requester: requester.as_str().to_owned(),
            renewers: renewers.iter().map(|renewer| renewer.as_str().to_owned()).collect(),
            issue_timestamp: time::wall_ms(),
            ..Default::default()
        };
        let decided = node
            .controller
            .decide(move |controller, turn| controller.create_token(wanted, lifetime_ms, turn));
        let token = decided.await.map_err(|refusal| refusal.code)??;
        Ok(CreateDelegationTokenResponse {
            principal_type: owner.kind().to_owned(),
            principal_name: owner.name().to_owned(),
            issue_timestamp_ms: token.issue_timestamp,
            expiry_timestamp_ms: token.expiration_timestamp,
            max_timestamp_ms: token.max_timestamp,
            hmac: key.hmac(&token.token_id).into(),
            token_id: token.token_id,
            ..Self::refuse(ErrorCode::NONE, requester)
        })
    }

    fn refuse(error_code: ErrorCode, asker: &Principal) -> Self::Response {
        CreateDelegationTokenResponse {
            error_code,
            principal_type: asker.kind().to_owned(),
            principal_name: asker.name().to_owned(),
            token_requester_principal_type: asker.kind().to_owned(),
            token_requester_principal_name: asker.name().to_owned(),
            issue_timestamp_ms: -1,
            expiry_timestamp_ms: -1,
            max_timestamp_ms: -1,
            ..Default::default()
        }
    }

    fn effect<'a>(&'a self, response: &'a Self::Response) -> Option<(&'a [u8], Option<i64>)> {
        response.error_code.is_ok().then_some((&response.hmac, Some(response.expiry_timestamp_ms)))
    }
}

macro_rules! changes_the_end {
    ($($request:ident => $response:ident, $change:ident($period:ident);)*) => {$(
        impl Changing for $request {
            async fn decide(self, node: &ControllerApis, call: &Call) -> Result<$response, ErrorCode> {
                let expiry_timestamp_ms = change(node, call, self.hmac, TokenChange::$change(self.$period)).await?;
                Ok($response { expiry_timestamp_ms, ..Default::default() })
            }

            fn refuse(error_code: ErrorCode, _: &Principal) -> $response {
                $response { error_code, expiry_timestamp_ms: -1, ..Default::default() }
            }

            fn effect<'a>(&'a self, response: &'a $response) -> Option<(&'a [u8], Option<i64>)> {
                let stays = !matches!(TokenChange::$change(self.$period), TokenChange::Expire(..0));
                response.error_code.is_ok().then_some((&self.hmac, stays.then_some(response.expiry_timestamp_ms)))
            }
        }
    )*};
}

changes_the_end! {
    RenewDelegationTokenRequest => RenewDelegationTokenResponse, Renew(renew_period_ms);
    ExpireDelegationTokenRequest => ExpireDelegationTokenResponse, Expire(expiry_time_period_ms);
}

async fn change(
    node: &ControllerApis,
    call: &Call,
    hmac: Bytes,
    change: TokenChange,
) -> Result<i64, ErrorCode> {
    let (asker, key) = (check_login(call)?.clone(), key_of(node)?);
    let decided = node.controller.decide(move |controller, turn| {
        let id = key.find(controller.image(), &hmac).map(|token| token.token_id.clone());
        controller.change_token(id.as_deref(), asker.as_str(), change, time::wall_ms(), turn)
    });
    decided.await.map_err(|refusal| refusal.code)?
}

pub(super) async fn describe<N: Node>(
    node: Arc<N>,
    call: Call,
    request: DescribeDelegationTokenRequest,
) -> DescribeDelegationTokenResponse {
    let (asker, key) = match check_login(&call).and_then(|asker| Ok((asker.as_str(), key_of(&*node)?))) {
        Ok(both) => both,
        Err(error_code) => return DescribeDelegationTokenResponse { error_code, ..Default::default() },
    };
    let wanted = request.owners.map(|owners| {
        BTreeSet::from_iter(owners.iter().map(|owner| principal_of(owner).as_str().to_owned()))
    });
    let is_shown = |token: &&Token| {
        let mut involved = token.renewers.iter().chain([&token.owner, &token.requester]);
        wanted.as_ref().is_none_or(|wanted| involved.clone().any(|principal| wanted.contains(principal)))
            && (involved.any(|principal| principal == asker)
                || call.rights.has(Operation::Describe, Resource::Token(&token.token_id))
                || call.rights.has(Operation::DescribeTokens, Resource::User(&token.owner)))
    };
    let tokens =
        node.image().delegation_tokens().filter(is_shown).map(|token| described(token, &key)).collect();
    DescribeDelegationTokenResponse { tokens, ..Default::default() }
}

/// Removes the tokens that have expired, while this node is the active controller.
pub(crate) async fn sweep(node: Arc<ControllerApis>) {
    let Some(interval) = node.file().security.tokens.as_ref().map(|tokens| tokens.sweep_interval) else {
        return;
    };
    loop {
        time::sleep(interval).await;
        _ = node.controller.decide(|controller, turn| controller.sweep_tokens(time::wall_ms(), turn)).await;
    }
}

/// A token is for somebody who has proved who they are, and cannot beget or prolong one.
fn check_login(call: &Call) -> Result<&Principal, ErrorCode> {
    let principal = call.peer.principal();
    let is_allowed = !principal.is_token && principal != Principal::anonymous();
    is_allowed.then_some(principal).ok_or(ErrorCode::DELEGATION_TOKEN_REQUEST_NOT_ALLOWED)
}

fn key_of(node: &impl Node) -> Result<TokenKey, ErrorCode> {
    node.file().security.tokens.as_ref().map(TokenKey::new).ok_or(ErrorCode::DELEGATION_TOKEN_AUTH_DISABLED)
}

fn principal_of(named: &TokenPrincipal) -> Principal {
    Principal::new(&named.principal_type, &named.principal_name)
}

fn described(token: &Token, key: &TokenKey) -> DescribedDelegationToken {
    let named = |text: &String| {
        let principal = Principal::parse(text);
        TokenPrincipal {
            principal_type: principal.kind().to_owned(),
            principal_name: principal.name().to_owned(),
        }
    };
    let (owner, requester) = (named(&token.owner), named(&token.requester));
    DescribedDelegationToken {
        principal_type: owner.principal_type,
        principal_name: owner.principal_name,
        token_requester_principal_type: requester.principal_type,
        token_requester_principal_name: requester.principal_name,
        issue_timestamp: token.issue_timestamp,
        expiry_timestamp: token.expiration_timestamp,
        max_timestamp: token.max_timestamp,
        token_id: token.token_id.clone(),
        hmac: key.hmac(&token.token_id).into(),
        renewers: token.renewers.iter().map(named).collect(),
    }
}
