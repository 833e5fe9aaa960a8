//! Makes the client for a bucket, and lends its settings and credentials to other readers.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use object_store::aws::{AmazonS3Builder, AwsCredential, AwsCredentialProvider};
use object_store::azure::{AzureCredential, AzureCredentialProvider, MicrosoftAzureBuilder};
use object_store::gcp::{GcpCredential, GcpCredentialProvider, GoogleCloudStorageBuilder};
use object_store::list::PaginatedListStore;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};

use super::address::azure_account;
use super::cloud::{AZURE_KEY, AZURE_SAS, Cloud, Provider, Settings};
use super::credentials::{CloudCredential, Credentials, ForClient, NoCredentials, Renewer};
use super::keys::Signer;
use super::location::ObjectUrl;
use super::settings::StorageOptions;
use super::transport::Connector;
use crate::error::{Error, Result};

/// The library renews its own credentials some minutes before they expire, but does not say when.
const LENDING_TIME: Duration = Duration::from_secs(60);

/// What to do where S3 is reached without any identity.
pub(super) const HOW_TO_LOG_IN: &str = "give keys, a credential provider, or skip_signature=true \
     for a public bucket; profiles in ~/.aws are read once polars-nccl[aws] is installed";

pub(super) trait Api: ObjectStore + PaginatedListStore {}

impl<Store: ObjectStore + PaginatedListStore> Api for Store {}

enum Identity {
    Amazon(AwsCredentialProvider),
    Google(GcpCredentialProvider),
    Azure(AzureCredentialProvider),
}

/// The way to one bucket. Another reader that takes its settings and credentials reaches the same
/// server under the same identity.
pub struct Access {
    pub(super) api: Arc<dyn Api>,
    pub(super) options: StorageOptions,
    settings: Settings,
    identity: Identity,
    /// What `identity` draws on, unless the settings say who one is.
    renewer: Option<Arc<Renewer>>,
}

impl Access {
    /// For the bucket of a URL. It sends no request.
    ///
    /// # Errors
    ///
    /// If the URL holds credentials or has an unknown scheme, or an option or the AWS profile cannot
    /// be used.
    pub fn new(url: &str, options: &StorageOptions) -> Result<Self> {
        let bucket = &ObjectUrl::parse(url)?.bucket;
        let cloud = Cloud::of(bucket)?;
        options.check_names()?;
        if cloud.provider == Provider::Amazon {
            options.read_profile()?;
        }
        let renewer = options.renewer(cloud).cloned();
        let mut settings = options.resolve(cloud, azure_account(bucket));
        settings.extend(options.general());
        settings.entry("read_timeout".to_owned()).or_insert("30s".to_owned());
        let retries = settings.entry("max_retries".to_owned()).or_insert("10".to_owned());
        let retry = RetryConfig {
            backoff: BackoffConfig {
                max_backoff: Duration::from_secs(5),
                ..BackoffConfig::default()
            },
            max_retries: retries.parse().map_err(|_| {
                Error::Invalid("the storage option max_retries must be a number".to_owned())
            })?,
            retry_timeout: Duration::from_secs(120),
        };
        if cloud.provider == Provider::Amazon {
            // Without a region Polars would ask Amazon for it, even about another server's bucket.
            settings.entry("aws_region".to_owned()).or_insert("us-east-1".to_owned());
            // The library would ask the machine all the same.
            if renewer.is_none() && !cloud.has_login(&settings) && options.forbids_machine_role() {
                let reason = format!("there are no credentials for {bucket}: {HOW_TO_LOG_IN}");
                return Err(Error::Invalid(reason));
            }
        }
        let built = build(cloud.provider, bucket, &settings, retry, renewer.as_ref());
        let (api, identity) = built.map_err(|error| {
            Error::Invalid(options.scrub(&format!("cannot use {bucket}: {error}")))
        })?;
        Ok(Self { api, options: options.clone(), settings, identity, renewer })
    }

    /// The resolved settings, spelt as Polars' `storage_options`. They hold secrets.
    pub fn settings(&self) -> BTreeMap<String, String> {
        let mut settings = self.settings.clone();
        if let Some(endpoint) = self.settings.get("aws_endpoint") {
            // Only under this name does it beat every variable.
            settings.insert("aws_endpoint_url_s3".to_owned(), endpoint.clone());
        }
        settings
    }

    /// Whether its identity comes from a credential provider, so that its settings do not tell it.
    pub fn has_provider(&self) -> bool {
        self.renewer.is_some()
    }

    /// Credentials that may be used until their expiry.
    ///
    /// # Errors
    ///
    /// If the service that hands them out refuses, or cannot be reached.
    pub fn credentials(&self) -> Result<Credentials> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Error::io("start", "threads"))?;
        runtime.block_on(self.fetch_credentials()).map_err(|error| {
            let reason = self.options.scrub(&error.to_string());
            Error::io("get", "credentials")(io::Error::other(reason))
        })
    }

    async fn fetch_credentials(&self) -> object_store::Result<Credentials> {
        if let Some(renewer) = &self.renewer {
            let credentials = renewer.get().await?;
            self.check(&credentials)?;
            return Ok(credentials);
        }
        let mut fields = BTreeMap::new();
        match &self.identity {
            Identity::Amazon(provider) => {
                let keys = provider.get_credential().await?;
                fields.insert("aws_access_key_id", keys.key_id.clone());
                fields.insert("aws_secret_access_key", keys.secret_key.clone());
                fields.extend(keys.token.clone().map(|token| ("aws_session_token", token)));
            }
            Identity::Google(provider) => {
                fields.insert("bearer_token", provider.get_credential().await?.bearer.clone());
            }
            Identity::Azure(provider) => {
                let credential = provider.get_credential().await?;
                let (name, value) = match &*credential {
                    AzureCredential::BearerToken(token) => ("bearer_token", Some(token)),
                    AzureCredential::AccessKey(_) => ("account_key", self.settings.get(AZURE_KEY)),
                    AzureCredential::SASToken(_) => ("sas_token", self.settings.get(AZURE_SAS)),
                };
                fields.extend(value.map(|value| (name, value.clone())));
            }
        }
        let fields = fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Ok(Credentials { fields, expiry: Some(SystemTime::now() + LENDING_TIME) })
    }

    fn check(&self, credentials: &Credentials) -> Result<(), NoCredentials> {
        let fields = credentials.fields.clone();
        match self.identity {
            Identity::Amazon(_) => AwsCredential::of(fields).map(drop),
            Identity::Google(_) => GcpCredential::of(fields).map(drop),
            Identity::Azure(_) => AzureCredential::of(fields).map(drop),
        }
    }

    /// `None` where requests need no new signature when their URL changes, or cannot be given one.
    pub(super) fn signer(&self) -> Option<Signer> {
        let Identity::Amazon(credentials) = &self.identity else { return None };
        let region = self.settings.get("aws_region")?.clone();
        Some(Signer { credentials: Arc::clone(credentials), region })
    }
}

fn build(
    provider: Provider,
    bucket: &str,
    settings: &Settings,
    retry: RetryConfig,
    renewer: Option<&Arc<Renewer>>,
) -> object_store::Result<(Arc<dyn Api>, Identity)> {
    // An error means that a provider is installed already. rustls prefers another for its
    // post-quantum key exchange, at the price of a large C build.
    #[allow(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
    macro_rules! build {
        ($builder:ty, $credential:ty, $identity:path) => {{
            let mut builder =
                <$builder>::new().with_url(bucket).with_retry(retry).with_http_connector(Connector);
            for (name, value) in settings {
                if let Ok(key) = name.parse() {
                    builder = builder.with_config(key, value);
                }
            }
            if let Some(renewer) = renewer {
                builder =
                    builder.with_credentials(Arc::new(ForClient::<$credential>::new(renewer)));
            }
            let store = builder.build()?;
            let identity = $identity(Arc::clone(store.credentials()));
            Ok((Arc::new(store), identity))
        }};
    }
    match provider {
        Provider::Amazon => build!(AmazonS3Builder, AwsCredential, Identity::Amazon),
        Provider::Google => build!(GoogleCloudStorageBuilder, GcpCredential, Identity::Google),
        Provider::Azure => build!(MicrosoftAzureBuilder, AzureCredential, Identity::Azure),
    }
}
