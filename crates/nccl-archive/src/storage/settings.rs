//! The user's storage options and the environment: resolved once, and kept out of messages.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use nccl_parse::secrets;

use super::cloud::{
    AMAZON, AZURE_ACCOUNT, CLOUDS, Cloud, Provider, Settings, choose_azure_account,
};
use super::credentials::{CredentialProvider, Renewer};
use super::profile::{ActiveProfile, Choice, Circumstances, PROFILE_OPTIONS, ProfileReader};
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
    /// The caller's credential provider.
    renewer: Option<Arc<Renewer>>,
    profile_reader: Option<Arc<ProfileReader>>,
    /// Read when S3 is first used, so that a faulty one is in nobody else's way.
    profile: Arc<OnceLock<ActiveProfile>>,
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
        Self {
            given: BTreeMap::new(),
            environment,
            renewer: None,
            profile_reader: None,
            profile: Arc::default(),
        }
    }
}

impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.given.keys()).finish()
    }
}

impl StorageOptions {
    /// Takes credentials from this function, for each cloud that the options give no identity for.
    /// It is called again shortly before they expire.
    pub fn credential_provider(self, provider: CredentialProvider) -> Self {
        Self { renewer: Some(Renewer::new(provider)), ..self }
    }

    /// Lets `AWS_PROFILE`, the option `aws_profile` and the default profile count.
    pub fn profile_reader(self, reader: ProfileReader) -> Self {
        Self { profile_reader: Some(Arc::new(reader)), profile: Arc::default(), ..self }
    }

    /// `text` with every secret of these options, the environment and a provider blanked out.
    pub fn scrub(&self, text: &str) -> String {
        let settings = self.given.iter().chain(&self.environment);
        let renewers = self.renewer.iter().chain(self.profile_renewer());
        let provided: Vec<String> = renewers.flat_map(|renewer| renewer.secrets()).collect();
        let known_secrets = settings
            .flat_map(|(name, value)| secrets_in(name, value))
            .chain(provided.iter().flat_map(|value| value.split('&')));
        let mut text = text.to_owned();
        for secret in known_secrets.filter(|secret| secret.len() >= SHORTEST_SECRET) {
            text = text.replace(secret, "***");
        }
        secrets::mask(&text).into_owned()
    }

    /// The options with which another machine reaches the same stores. Keys that only this
    /// environment holds are left out: nobody has asked for them to be sent anywhere.
    pub fn for_workers(&self) -> BTreeMap<String, String> {
        let mut options = self.given.clone();
        for cloud in CLOUDS {
            let given = self.given_for(cloud);
            for (name, mut value) in self.resolve(cloud, None) {
                if !cloud.is_place(&name) {
                    continue;
                }
                if !given.contains_key(&name)
                    && let Some(login) = login_in(&value)
                {
                    value = value.replacen(&format!("{login}@"), "", 1);
                }
                options.insert(name, value);
            }
        }
        options.insert(PLACE_IS_SETTLED.to_owned(), "true".to_owned());
        options
    }

    /// Reads the AWS profile, if one counts. [`Self::resolve`] and [`Self::renewer`] then heed it.
    pub(super) fn read_profile(&self) -> Result<()> {
        if self.profile.get().is_some() {
            return Ok(());
        }
        let circumstances = Circumstances {
            options: &self.given,
            variables: &self.environment,
            given: self.given_for(&AMAZON),
            inherited: self.inherited_for(&AMAZON),
            has_provider: self.renewer.is_some(),
        };
        let (reader, name) = match (&self.profile_reader, circumstances.choice()) {
            (Some(reader), Choice::Named(name)) => (reader, Some(name)),
            (Some(reader), Choice::Default) => (reader, None),
            (None, _) | (_, Choice::Neither) => return Ok(()),
        };
        let profile = reader(name).map_err(|cause| Error::Unusable {
            context: "the AWS profile cannot be used".to_owned(),
            cause,
        })?;
        self.profile.get_or_init(|| profile.into());
        Ok(())
    }

    /// What hands out a cloud's credentials, unless its settings do.
    pub(super) fn renewer(&self, cloud: &Cloud) -> Option<&Arc<Renewer>> {
        if cloud.has_login(&self.given_for(cloud)) {
            return None;
        }
        let of_profile = self.profile_renewer().filter(|_| cloud.provider == Provider::Amazon);
        self.renewer.as_ref().or(of_profile)
    }

    fn profile_renewer(&self) -> Option<&Arc<Renewer>> {
        self.profile.get()?.renewer.as_ref()
    }

    /// Whether the environment forbids asking an Amazon machine for its role, and no option says
    /// where to ask.
    pub(super) fn forbids_machine_role(&self) -> bool {
        let switch = self.environment.get("AWS_EC2_METADATA_DISABLED");
        switch.is_some_and(|value| value.eq_ignore_ascii_case("true"))
            && !self.given_for(&AMAZON).contains_key("aws_metadata_endpoint")
    }

    fn given_for(&self, cloud: &Cloud) -> Settings {
        cloud.settings(self.given.clone().into_iter())
    }

    fn inherited_for(&self, cloud: &Cloud) -> Settings {
        let variables = self
            .environment
            .iter()
            .filter_map(|(name, value)| Some((cloud.option_of(name)?, value.clone())));
        cloud.settings(variables)
    }

    /// Every setting for a cloud. A client made from them needs nothing more of the environment.
    /// `account` is the Azure account that the bucket's URL names.
    pub(super) fn resolve(&self, cloud: &Cloud, account: Option<&str>) -> Settings {
        let mut environment = self.inherited_for(cloud);
        if let Some(profile) = self.profile.get().filter(|_| cloud.provider == Provider::Amazon) {
            for (name, value) in profile.place.clone() {
                environment.entry(name).or_insert(value);
            }
        }
        if self.renewer(cloud).is_some() {
            cloud.remove_logins(&mut environment);
        }
        let mut options = self.given_for(cloud);
        if let Some(account) = account {
            choose_azure_account(&mut options, account);
        }
        if self.given.contains_key(PLACE_IS_SETTLED) {
            // An account that the options overrule still says whose key the environment holds.
            let is_overruled = |name: &str| name == AZURE_ACCOUNT && options.contains_key(name);
            environment.retain(|name, _| !cloud.is_place(name) || is_overruled(name));
        }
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
                || (PROFILE_OPTIONS.contains(&name) && self.profile_reader.is_some())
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
    parts.extend(login_in(value));
    parts
}

/// The `user:password` of a URL.
fn login_in(value: &str) -> Option<&str> {
    let (_, address) = value.split_once("://")?;
    address.rsplit_once('@').map(|(login, _)| login)
}
