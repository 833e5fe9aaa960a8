//! How to reach an object store, and how to keep its secrets out of messages.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};

use crate::{Error, Result};

/// Options that only Polars' own reader takes.
const POLARS_ONLY: [&str; 5] = [
    "file_cache_ttl",
    "retry_timeout_ms",
    "retry_init_backoff_ms",
    "retry_max_backoff_ms",
    "retry_base_multiplier",
];

/// Settings for object stores, spelt as in Polars: `aws_endpoint_url`, `aws_region` and so on.
/// They override the environment's.
#[derive(Clone, Default)]
pub struct StorageOptions(Vec<(String, String)>);

impl<K: AsRef<str>, V: Into<String>> FromIterator<(K, V)> for StorageOptions {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(k, v)| (k.as_ref().to_ascii_lowercase(), v.into())).collect())
    }
}

impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}

impl StorageOptions {
    /// `text` with every secret of these options and of the environment blanked out.
    pub fn scrub(&self, text: &str) -> String {
        let environment = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.into_string().ok()?.to_ascii_lowercase();
            let ours = ["aws_", "azure_", "google_"].iter().any(|start| name.starts_with(start));
            ours.then_some((name, value.into_string().ok()?))
        });
        let mut text = text.to_owned();
        for (name, value) in self.0.iter().cloned().chain(environment) {
            let secret = ["key", "secret", "token", "sas", "password"]
                .iter()
                .any(|word| name.contains(word));
            let login =
                value.split_once("://").and_then(|(_, rest)| Some(rest.rsplit_once('@')?.0));
            // A signature is a query, whose parts a server may repeat in another order.
            let parts = value.split('&').filter(|_| secret).chain(login);
            parts.filter(|part| part.len() >= 4).for_each(|part| text = text.replace(part, "***"));
        }
        text
    }

    /// A client for a URL that names only a bucket.
    pub(super) fn client(&self, bucket: &str) -> Result<Arc<dyn ObjectStore>> {
        // An error means that a provider is installed already. rustls prefers another for its
        // post-quantum key exchange, at the price of a large C build.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let retries = self.0.iter().find(|(name, _)| name == "max_retries");
        let retry = RetryConfig {
            backoff: BackoffConfig {
                max_backoff: Duration::from_secs(5),
                ..BackoffConfig::default()
            },
            max_retries: retries.map_or(Ok(10), |(_, count)| count.parse()).map_err(|_| {
                Error::Invalid("the storage option max_retries must be a number".to_owned())
            })?,
            retry_timeout: Duration::from_secs(120),
        };
        macro_rules! build {
            ($builder:ty) => {{
                let builder = <$builder>::from_env().with_url(bucket).with_retry(retry);
                let configured =
                    self.parsed()?.into_iter().fold(builder, |b, (k, v)| b.with_config(k, v));
                configured.build().map(|store| Arc::new(store) as Arc<dyn ObjectStore>)
            }};
        }
        let built = match bucket.split_once("://").unwrap_or_default().0 {
            "s3" | "s3a" => build!(AmazonS3Builder),
            "gs" => build!(GoogleCloudStorageBuilder),
            "az" | "azure" | "abfs" | "abfss" | "adl" => build!(MicrosoftAzureBuilder),
            other => {
                return Err(Error::Invalid(format!(
                    "{other}:// is not supported; use s3://, gs:// or az://"
                )));
            }
        };
        built.map_err(|error| Error::Invalid(self.scrub(&format!("cannot use {bucket}: {error}"))))
    }

    fn parsed<Key: FromStr>(&self) -> Result<Vec<(Key, &str)>> {
        // As in Polars, whoever names an http:// endpoint means it.
        let given =
            [("allow_http", "true")].into_iter().chain(self.0.iter().map(|(k, v)| (&**k, &**v)));
        let mut known = Vec::new();
        for (name, value) in
            given.filter(|(name, _)| *name != "max_retries" && !POLARS_ONLY.contains(name))
        {
            match name.parse() {
                Ok(key) => known.push((key, value)),
                // One set of options may serve a source in one cloud and an archive in another.
                Err(_) if is_option(name) => {}
                Err(_) => {
                    return Err(Error::Invalid(format!("there is no storage option {name:?}")));
                }
            }
        }
        Ok(known)
    }
}

fn is_option(name: &str) -> bool {
    name.parse::<object_store::aws::AmazonS3ConfigKey>().is_ok()
        || name.parse::<object_store::gcp::GoogleConfigKey>().is_ok()
        || name.parse::<object_store::azure::AzureConfigKey>().is_ok()
}
