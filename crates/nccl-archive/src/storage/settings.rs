//! The user's storage options and the environment: resolved once, and kept out of messages.

use std::collections::BTreeMap;
use std::fmt;

use nccl_parse::secrets;

use super::cloud::{CLOUDS, Cloud, Settings};
use crate::error::{Error, Result};

/// Options that belong to no cloud. But for the first, only Polars' own reader takes them.
const GENERAL: [&str; 6] = [
    "max_retries",
    "file_cache_ttl",
    "retry_timeout_ms",
    "retry_init_backoff_ms",
    "retry_max_backoff_ms",
    "retry_base_multiplier",
];

/// Blanking out anything shorter would garble the rest of a message.
const SHORTEST_SECRET: usize = 4;

/// Marks options that say all there is to say about where buckets are, even where they are silent.
const PLACE_IS_SETTLED: &str = "_place_is_settled";

/// Settings for object stores, spelt as in Polars: `aws_endpoint_url`, `aws_region` and so on.
///
/// The environment is read when they are made. An endpoint or an identity among the options
/// replaces the environment's as a whole.
#[derive(Clone)]
pub struct StorageOptions {
    given: BTreeMap<String, String>,
    /// The clouds' variables.
    environment: BTreeMap<String, String>,
}

impl<K: AsRef<str>, V: Into<String>> FromIterator<(K, V)> for StorageOptions {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let given = pairs
            .into_iter()
            .map(|(name, value)| (name.as_ref().to_ascii_lowercase(), value.into()))
            .collect();
        Self { given, ..Self::default() }
    }
}

impl Default for StorageOptions {
    fn default() -> Self {
        let environment = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .filter(|(name, _)| CLOUDS.iter().any(|cloud| cloud.option_of(name).is_some()))
            .filter(|(_, value)| !value.is_empty())
            .collect();
        Self { given: BTreeMap::new(), environment }
    }
}

impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.given.keys()).finish()
    }
}

impl StorageOptions {
    /// `text` with every secret of these options and of the environment blanked out.
    pub fn scrub(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (name, value) in self.given.iter().chain(&self.environment) {
            for secret in secrets_in(name, value) {
                if secret.len() >= SHORTEST_SECRET {
                    text = text.replace(secret, "***");
                }
            }
        }
        secrets::mask(&text).into_owned()
    }

    /// The options with which another machine reaches the same stores. Keys that only this
    /// environment holds are left out: nobody has asked for them to be sent anywhere.
    pub fn for_workers(&self) -> BTreeMap<String, String> {
        let mut options = self.given.clone();
        for cloud in CLOUDS {
            options
                .extend(self.resolve(cloud).into_iter().filter(|(name, _)| cloud.is_place(name)));
        }
        options.insert(PLACE_IS_SETTLED.to_owned(), "true".to_owned());
        options
    }

    /// Every setting for a cloud. A client made from them needs nothing more of the environment.
    pub(super) fn resolve(&self, cloud: &Cloud) -> Settings {
        let variables = self
            .environment
            .iter()
            .filter_map(|(name, value)| Some((cloud.option_of(name)?, value.clone())));
        let mut environment = cloud.settings(variables);
        if self.given.contains_key(PLACE_IS_SETTLED) {
            environment.retain(|name, _| !cloud.is_place(name));
        }
        let mut options = cloud.settings(self.given.clone().into_iter());
        // As in Polars, whoever names an http:// endpoint means it.
        options.entry("allow_http".to_owned()).or_insert("true".to_owned());
        cloud.resolve(options, environment)
    }

    /// The options that belong to no cloud.
    pub(super) fn general(&self) -> Settings {
        let mut options = self.given.clone();
        options.retain(|name, _| GENERAL.contains(&name.as_str()));
        options
    }

    /// One set of options may serve a source in one cloud and an archive in another, so a name is
    /// wrong only if no cloud knows it.
    pub(super) fn check_names(&self) -> Result<()> {
        let is_known = |name: &str| {
            name == PLACE_IS_SETTLED
                || GENERAL.contains(&name)
                || CLOUDS.iter().any(|cloud| cloud.canonical(name).is_some())
        };
        match self.given.keys().find(|name| !is_known(name)) {
            Some(name) => Err(Error::Invalid(format!("there is no storage option {name:?}"))),
            None => Ok(()),
        }
    }
}

/// The parts of a setting's value that must not be shown.
fn secrets_in<'v>(name: &str, value: &'v str) -> Vec<&'v str> {
    let mut parts = Vec::new();
    if secrets::mask_value(name, value) == "***" {
        // A signature is a query, whose parts a server may repeat in another order.
        parts.extend(value.split('&'));
    }
    if let Some((_, address)) = value.split_once("://")
        && let Some((login, _)) = address.rsplit_once('@')
    {
        parts.push(login);
    }
    parts
}
