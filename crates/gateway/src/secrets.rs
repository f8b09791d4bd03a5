use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::hmac;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ConfigError;
use crate::client::json;

const MIN_SECRET_BYTES: usize = 32;

/// The keys behind tickets and envelopes. The first signs, and any of them opens.
///
/// To rotate without refusing anything, first add the new secret at the end on every gateway, then move it to the
/// front, and remove the old one once the last envelope signed with it has expired.
///
/// ```
/// # use pointsman_gateway::Secrets;
/// let (new, old) = (Secrets::generate(), Secrets::generate());
/// assert!(!format!("{:?}", Secrets::new([&new, &old])?).contains(&new));
/// assert!(Secrets::new(["too short"]).is_err());
/// # Ok::<(), pointsman_gateway::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct Secrets {
    keys: Vec<hmac::Key>,
}

impl Secrets {
    /// Takes the secrets, the signing one first.
    ///
    /// # Errors
    /// If there is none, or one is shorter than 32 bytes.
    pub fn new(secrets: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Self, ConfigError> {
        let mut keys = Vec::new();
        for secret in secrets {
            if secret.as_ref().len() < MIN_SECRET_BYTES {
                return Err(ConfigError::Secret { position: keys.len() + 1 });
            }
            keys.push(hmac::Key::new(hmac::HMAC_SHA256, secret.as_ref()));
        }
        if keys.is_empty() { Err(ConfigError::Secret { position: 1 }) } else { Ok(Self { keys }) }
    }

    /// The text of a new random secret, to keep and pass to [`new`](Self::new).
    pub fn generate() -> String {
        BASE64.encode(rand::random::<[u8; MIN_SECRET_BYTES]>())
    }

    /// A new random secret that is kept nowhere. Its tickets and envelopes are good only in this process.
    pub fn random() -> Self {
        Self::new([Self::generate()]).expect("a generated secret is long enough")
    }

    /// Makes the token `format.claims.signature`. The signature covers the format, so one kind or version of
    /// token cannot be used as another.
    pub(crate) fn sign(&self, format: &str, claims: &impl Serialize) -> String {
        let mut token = format!("{format}.");
        BASE64.encode_string(json(claims), &mut token);
        let signature = hmac::sign(&self.keys[0], token.as_bytes());
        token.push('.');
        BASE64.encode_string(signature, &mut token);
        token
    }

    pub(crate) fn open<T: DeserializeOwned>(&self, format: &str, token: &str) -> Option<T> {
        let (signed, signature) = token.rsplit_once('.')?;
        let claims = signed.strip_prefix(format)?.strip_prefix('.')?;
        let signature = BASE64.decode(signature).ok()?;
        self.keys.iter().find(|key| hmac::verify(key, signed.as_bytes(), &signature).is_ok())?;
        serde_json::from_slice(&BASE64.decode(claims).ok()?).ok()
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Secrets({} hidden)", self.keys.len())
    }
}
