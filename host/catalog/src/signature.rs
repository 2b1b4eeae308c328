//! Keys and signatures in minisign's format, with Ed25519.

use std::fmt;
use std::fs::File;
use std::io::{Cursor, Write};
use std::path::Path;
use std::str::FromStr;

use aws_lc_rs::signature::Ed25519KeyPair;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use blake2::{Blake2b512, Digest as _};
use host_core::{Fault, HOST, Secret, Source, disk};
use minisign::{KeyAlgorithm, KeyPair, SecretKeyBox, SignatureBox};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where the seed lies in a secret key: after three algorithms, a salt, two limits and the key's id.
const SEED: std::ops::Range<usize> = 62..94;

/// Names the password of an encrypted key, where nobody is there to type it.
pub const PASSWORD_VARIABLE: &str = "HOST_KEY_PASSWORD";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey(minisign::PublicKey);

impl PublicKey {
    pub fn verifies(&self, message: &str, signature: &str) -> bool {
        let verify = |signature| {
            minisign::verify(&self.0, &signature, Cursor::new(message), true, false, true)
        };
        SignatureBox::from_string(signature).and_then(verify).is_ok()
    }

    /// Takes a key's file, or the key itself.
    pub fn from_argument(argument: &str) -> Result<Self, Fault> {
        argument.parse().or_else(|_| {
            let file = Source::read("the public key", Path::new(argument))?;
            file.text()
                .parse()
                .map_err(|why: String| Fault::new(why, "name the .pub file").in_file(file.path()))
        })
    }
}

impl FromStr for PublicKey {
    type Err = String;

    /// A key's file has a comment on the line before it.
    fn from_str(text: &str) -> Result<Self, String> {
        let key = minisign::PublicKey::from_base64(text.trim().lines().last().unwrap_or_default());
        key.map(Self).map_err(|_| {
            "not a minisign public key, which is 56 characters that start with RW".to_owned()
        })
    }
}

impl TryFrom<String> for PublicKey {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0.to_base64())
    }
}

pub struct SecretKey {
    id: Vec<u8>,
    pair: Ed25519KeyPair,
}

impl SecretKey {
    /// Writes a new pair, and overwrites neither file. With [`PASSWORD_VARIABLE`] set, the secret one is encrypted.
    pub fn generate(secret: &Path, public: &Path) -> Result<PublicKey, Fault> {
        if let Some(existing) =
            [secret, public].into_iter().find(|path| path.symlink_metadata().is_ok())
        {
            return Err(Fault::new(
                format!("{} exists, and is left as it is", existing.display()),
                "choose another name",
            ));
        }
        let failed = |error: minisign::PError| {
            Fault::new(format!("cannot make a key: {error}"), "report this as a bug")
        };
        let KeyPair { pk, sk } = match password() {
            Some(password) => {
                KeyPair::generate_encrypted_keypair(KeyAlgorithm::Ed25519, Some(password))
            }
            None => KeyPair::generate_unencrypted_keypair(KeyAlgorithm::Ed25519),
        }
        .map_err(failed)?;
        let secret_text = sk.to_box(None).map_err(failed)?.into_string();
        disk::write_atomically(secret, secret_text.as_bytes(), disk::Readers::Owner)
            .map_err(|error| disk::unwritable(secret, &error))?;
        let public_text = pk.to_box().map_err(failed)?.into_string();
        File::create_new(public)
            .and_then(|mut file| file.write_all(public_text.as_bytes()))
            .map_err(|error| disk::unwritable(public, &error))?;
        Ok(PublicKey(pk))
    }

    /// For an encrypted key, asks at the terminal unless [`PASSWORD_VARIABLE`] is set.
    pub fn read(path: &Path) -> Result<Self, Fault> {
        let unusable = |why: &dyn fmt::Display| {
            let fix = format!(
                "name an Ed25519 key from `{HOST} plugin keygen` or `minisign -G`; give any password in {PASSWORD_VARIABLE}"
            );
            Fault::new(format!("cannot use the secret key: {why}"), fix).in_file(path)
        };
        let text = Secret::from_file(path)?;
        let boxed = || SecretKeyBox::from_string(text.expose());
        let key = boxed()
            .and_then(SecretKeyBox::into_unencrypted_secret_key)
            .or_else(|_| boxed()?.into_secret_key(password()));
        let key = key.map_err(|error| unusable(&error))?;
        let bytes = key.to_bytes();
        let seed = bytes
            .get(SEED)
            .filter(|_| key.algorithm() == KeyAlgorithm::Ed25519)
            .ok_or_else(|| unusable(&"it is not Ed25519"))?;
        Ok(Self {
            id: key.keynum().to_vec(),
            pair: Ed25519KeyPair::from_seed_unchecked(seed).map_err(|error| unusable(&error))?,
        })
    }

    /// The minisign crate adds random noise and the time to a signature. Without them, as the
    /// minisign program signs, the same files always give the same archive.
    pub fn sign(&self, message: &str, trusted_comment: &str) -> String {
        let signature = self.pair.sign(&Blake2b512::digest(message));
        let of_comment = self.pair.sign(&[signature.as_ref(), trusted_comment.as_bytes()].concat());
        format!(
            "untrusted comment: signature from agent-host\n{}\ntrusted comment: {trusted_comment}\n{}\n",
            BASE64_STANDARD.encode([b"ED", self.id.as_slice(), signature.as_ref()].concat()),
            BASE64_STANDARD.encode(of_comment),
        )
    }
}

fn password() -> Option<String> {
    std::env::var(PASSWORD_VARIABLE).ok()
}
