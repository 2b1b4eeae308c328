//! A granted key-value store, with values as JSON. Each user has their own part of it.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::imports::key_value;
use crate::{Error, Result};

/// `None` if nothing is stored under the key.
pub fn get<T: DeserializeOwned>(slot: &str, key: &str) -> Result<Option<T>> {
    let stored = key_value::get(slot, key).map_err(Error::from_wit)?;
    Ok(stored.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
}

/// Stores the value as JSON, in place of any other.
pub fn set(slot: &str, key: &str, value: &impl Serialize) -> Result<()> {
    key_value::set(slot, key, &serde_json::to_vec(value)?).map_err(Error::from_wit)
}

/// A key that is not there is no error.
pub fn delete(slot: &str, key: &str) -> Result<()> {
    key_value::delete(slot, key).map_err(Error::from_wit)
}

/// In order.
pub fn keys(slot: &str, prefix: &str) -> Result<Vec<String>> {
    key_value::keys(slot, prefix).map_err(Error::from_wit)
}
