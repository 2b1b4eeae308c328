//! OAuth 2.0's client credentials grant (RFC 6749, section 4.4).

use std::time::Duration;

use host_core::{Secret, text};
use http::{HeaderValue, StatusCode};
use reqwest::Client;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::form_urlencoded::byte_serialize;

use super::{OAuthSettings, Scrubber, sensitive};

/// For a token whose server does not say.
const LIFETIME_SECONDS: u32 = 3600;

pub(in crate::capability) struct OAuth {
    pub(in crate::capability) settings: OAuthSettings,
    secret: Secret,
    /// Held during an exchange, so that many requests share one.
    token: Mutex<Option<Token>>,
}

struct Token {
    header: HeaderValue,
    renew_at: Instant,
}

#[derive(Deserialize)]
struct Issued {
    access_token: String,
    /// A number, or from some servers a string of digits.
    #[serde(default)]
    expires_in: Value,
}

impl OAuth {
    pub(super) fn new(settings: OAuthSettings, secret: Secret) -> Self {
        Self { settings, secret, token: Mutex::default() }
    }

    /// The `Authorization` header, with a token that is fresh and is not the `refused` one.
    pub(in crate::capability) async fn authorization(
        &self,
        client: &Client,
        scrubber: &Scrubber,
        refused: Option<&HeaderValue>,
    ) -> Result<HeaderValue, String> {
        let mut token = self.token.lock().await;
        if let Some(token) = token
            .as_ref()
            .filter(|token| Instant::now() < token.renew_at && Some(&token.header) != refused)
        {
            return Ok(token.header.clone());
        }
        let issued = self.exchange(client).await;
        let issued = issued.map_err(|why| {
            scrubber.text(&format!("cannot get a token from {}: {why}", self.settings.token_url))
        })?;
        scrubber.add_token(Secret::new(&issued.access_token));
        let seconds =
            issued.expires_in.to_string().trim_matches('"').parse().unwrap_or(LIFETIME_SECONDS);
        let header = sensitive(&format!("Bearer {}", issued.access_token))
            .ok_or("the token cannot stand in a header")?;
        // Early enough that it does not expire on its way.
        let renew_at = Instant::now() + Duration::from_secs(seconds.into()).mul_f64(0.8);
        Ok(token.insert(Token { header, renew_at }).header.clone())
    }

    async fn exchange(&self, client: &Client) -> Result<Issued, String> {
        let OAuthSettings { token_url, client_id, scope } = &self.settings;
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(scope.as_deref().map(|scope| ("scope", scope)));
        let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
        let post = || client.post(token_url.url().clone());

        let basic =
            post().basic_auth(encoded(client_id), Some(encoded(self.secret.expose()))).form(&form);
        let mut response = basic.send().await.map_err(host_net::explain)?;
        // Every server must take Basic authentication, and some take credentials only in the body.
        if matches!(response.status(), StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED) {
            form.extend([
                ("client_id", client_id.as_str()),
                ("client_secret", self.secret.expose()),
            ]);
            response = post().form(&form).send().await.map_err(host_net::explain)?;
        }
        let (status, body) =
            (response.status(), response.json::<Value>().await.unwrap_or_default());
        // Only the error's code is passed on, since its description may quote the request.
        let code = text::clip(body["error"].as_str().unwrap_or("no token"), 40).into_owned();
        serde_json::from_value(body)
            .ok()
            .filter(|_| status.is_success())
            .ok_or(format!("it answered {status} ({code})"))
    }
}
