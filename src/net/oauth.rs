//! The token that a node or a command logs in with: from a file, or by OAuth's client credentials grant (KIP-768).

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use klamm_config::security::{Fault, MechanismConfig};
use klamm_runtime::fs::Disk;
use klamm_runtime::sync::Mutex;
use klamm_runtime::time;
use klamm_security::jaas::Module;
use klamm_security::jwt;
use klamm_security::sasl::Credentials;
use tracing::warn;

use crate::http::{Form, Url, escape};

const URL: &str = "sasl.oauthbearer.token.endpoint.url";
/// How much of a token's life passes before another is asked for.
const RENEWAL_SHARE: f64 = 0.8;
/// While the issuer fails and the last token still holds.
const RETRY_PAUSE_MS: i64 = 5000;

pub(crate) struct TokenSource {
    url: Url,
    /// `None` for a file, which is read for each login.
    form: Option<Form>,
    extensions: BTreeMap<String, String>,
    disk: Disk,
    last: Mutex<Option<Token>>,
}

#[derive(Clone)]
struct Token {
    text: String,
    renew_ms: i64,
    expires_ms: i64,
}

impl TokenSource {
    pub fn new(config: &MechanismConfig, modules: &[Module], disk: &Disk) -> Result<Self, Fault> {
        let module = modules.iter().find(|module| module.is_for(config.mechanism));
        let (options, oauth) = (module.map(|it| it.options.clone()).unwrap_or_default(), &config.oauth);
        let url = oauth
            .token_url
            .as_ref()
            .ok_or("logging in with OAUTHBEARER takes it, as Klamm makes no unsigned tokens");
        let url = url.map_err(str::to_owned).and_then(|url| Url::parse(url, &options));
        let url = url.map_err(|reason| config.keys.fault(URL, reason))?;
        let required = |setting, value: Option<&String>, option: &str| {
            let value = value.or(options.get(option));
            let value = value
                .ok_or_else(|| config.keys.fault(setting, format!("set it, or the JAAS option {option}")));
            value.cloned()
        };
        let form = (!url.is_file()).then(|| {
            let id = required(
                "sasl.oauthbearer.client.credentials.client.id",
                oauth.client_id.as_ref(),
                "clientId",
            )?;
            let secret = oauth.client_secret.as_ref().map(|secret| &secret.0);
            let secret =
                required("sasl.oauthbearer.client.credentials.client.secret", secret, "clientSecret")?;
            let scope =
                oauth.scope.as_ref().or(options.get("scope")).map(|it| format!("&scope={}", escape(it)));
            Ok(Form {
                authorization: format!("Basic {}", STANDARD.encode(format!("{id}:{secret}"))),
                body: format!("grant_type=client_credentials{}", scope.unwrap_or_default()),
            })
        });
        let extensions =
            options.iter().filter_map(|(key, it)| Some((key.strip_prefix("extension_")?.into(), it.clone())));
        let (form, extensions) = (form.transpose()?, extensions.collect());
        Ok(Self { url, form, extensions, disk: disk.clone(), last: Mutex::default() })
    }

    pub async fn credentials(&self) -> Result<Credentials, String> {
        let (last, now_ms) = (self.last.lock().clone(), time::wall_ms());
        let token = match last.filter(|last| self.form.is_some() && now_ms < last.expires_ms) {
            Some(last) if now_ms < last.renew_ms => last,
            Some(last) => self.fetch().await.unwrap_or_else(|cause| {
                warn!("the last token serves until it expires, because {cause}");
                Token { renew_ms: now_ms + RETRY_PAUSE_MS, ..last }
            }),
            None => self.fetch().await?,
        };
        let text = self.last.lock().insert(token).text.clone();
        Ok(Credentials::Bearer { token: text, extensions: self.extensions.clone() })
    }

    async fn fetch(&self) -> Result<Token, String> {
        let failure = |cause: &str| format!("{URL} gives no token: {cause}");
        let reply = self.url.fetch(self.form.as_ref(), &self.disk).await.map_err(|cause| failure(&cause))?;
        let text = match self.form {
            None => Some(reply.trim().to_owned()),
            Some(_) => serde_json::from_str::<serde_json::Value>(&reply)
                .ok()
                .and_then(|json| Some(json["access_token"].as_str()?.to_owned())),
        };
        let text = text.ok_or_else(|| failure("the reply has no access_token"))?;
        let (now_ms, expires_ms) =
            (time::wall_ms(), jwt::expiry_ms(&text).ok_or_else(|| failure("it is not a JWT"))?);
        let renew_ms =
            now_ms.saturating_add((expires_ms.saturating_sub(now_ms) as f64 * RENEWAL_SHARE) as i64);
        Ok(Token { text, renew_ms, expires_ms })
    }
}
