//! What each cloud's settings mean, and which of the environment's give way to the user's options.

use std::collections::BTreeMap;
use std::str::FromStr;

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;

use super::location::split_scheme;
use crate::error::{Error, Result};

/// Settings for one cloud, each under its one canonical name.
pub(super) type Settings = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Provider {
    Amazon,
    Google,
    Azure,
}

pub(super) struct Cloud {
    pub provider: Provider,
    schemes: &'static [&'static str],
    /// How the names of its settings begin.
    prefix: &'static str,
    /// Variables without that prefix, and the settings that they stand for.
    other_variables: &'static [(&'static str, &'static str)],
    /// Settings that each choose a server. If one is an option, the environment's are ignored.
    endpoint: &'static [&'static str],
    /// The other settings that say where a bucket is.
    address: &'static [&'static str],
    /// The first one that the options choose is used.
    logins: &'static [Login],
}

/// A way to prove who one is. If an option chooses it, no other in the environment is used.
struct Login {
    chosen_by: &'static [&'static str],
    /// What the environment may still supply, such as a secret that is kept off the command line.
    draws_on: &'static [&'static str],
}

const fn login(chosen_by: &'static [&'static str]) -> Login {
    Login { chosen_by, draws_on: &[] }
}

pub(super) const AMAZON: Cloud = Cloud {
    provider: Provider::Amazon,
    schemes: &["s3", "s3a"],
    prefix: "aws_",
    other_variables: &[],
    endpoint: &["aws_endpoint", "aws_s3_express"],
    address: &["aws_region", "aws_virtual_hosted_style_request"],
    logins: &[
        login(&["aws_skip_signature"]),
        Login {
            chosen_by: &["aws_access_key_id", "aws_secret_access_key", "aws_session_token"],
            draws_on: &["aws_access_key_id", "aws_secret_access_key"],
        },
        Login { chosen_by: &["aws_web_identity_token_file"], draws_on: &["aws_role_arn"] },
        login(&["aws_container_credentials_relative_uri"]),
        Login {
            chosen_by: &["aws_container_credentials_full_uri"],
            draws_on: &["aws_container_authorization_token_file"],
        },
    ],
};

const GOOGLE: Cloud = Cloud {
    provider: Provider::Google,
    schemes: &["gs"],
    prefix: "google_",
    other_variables: &[("SERVICE_ACCOUNT", "service_account")],
    endpoint: &["google_base_url"],
    address: &[],
    logins: &[
        login(&["google_skip_signature"]),
        login(&["google_bearer_token"]),
        login(&["google_service_account", "google_service_account_key"]),
        login(&["google_application_credentials"]),
    ],
};

pub(super) const AZURE_ACCOUNT: &str = "azure_storage_account_name";
const AZURE_ENDPOINT: &str = "azure_storage_endpoint";
pub(super) const AZURE_KEY: &str = "azure_storage_account_key";
pub(super) const AZURE_SAS: &str = "azure_storage_sas_key";
const AZURE_CLIENT: &str = "azure_storage_client_id";
const AZURE_TENANT: &str = "azure_storage_tenant_id";
const AZURE_SECRET: &str = "azure_storage_client_secret";
const AZURE_TOKEN_FILE: &str = "azure_federated_token_file";
const AZURE_LOGIN_TYPE: &str = "azure_credential_type";
const AZURE_FABRIC: &[&str] = &[
    "azure_fabric_token_service_url",
    "azure_fabric_workload_host",
    "azure_fabric_session_token",
    "azure_fabric_cluster_identifier",
];

const AZURE: Cloud = Cloud {
    provider: Provider::Azure,
    schemes: &["az", "azure", "abfs", "abfss", "adl"],
    prefix: "azure_",
    other_variables: &[("IDENTITY_ENDPOINT", "msi_endpoint")],
    endpoint: &[AZURE_ENDPOINT, "azure_storage_use_emulator", "azure_use_fabric_endpoint"],
    address: &[AZURE_ACCOUNT],
    logins: &[
        login(&["azure_skip_signature"]),
        Login { chosen_by: AZURE_FABRIC, draws_on: AZURE_FABRIC },
        login(&["azure_storage_token"]),
        login(&[AZURE_KEY]),
        Login { chosen_by: &[AZURE_TOKEN_FILE], draws_on: &[AZURE_CLIENT, AZURE_TENANT] },
        Login { chosen_by: &[AZURE_SECRET], draws_on: &[AZURE_CLIENT, AZURE_TENANT] },
        login(&[AZURE_SAS]),
        login(&["azure_use_azure_cli"]),
        Login {
            chosen_by: &[AZURE_CLIENT],
            draws_on: &[AZURE_TENANT, AZURE_SECRET, AZURE_TOKEN_FILE],
        },
        login(&["azure_object_id", "azure_msi_resource_id"]),
    ],
};

pub(super) const CLOUDS: [&Cloud; 3] = [&AMAZON, &GOOGLE, &AZURE];

/// Pairs of names for one setting. Where both are given side by side, the first wins.
const SYNONYMS: [Synonym; 3] = [
    Synonym { first: "aws_endpoint_url_s3", second: "aws_endpoint", kept_as: "aws_endpoint" },
    Synonym { first: "aws_region", second: "aws_default_region", kept_as: "aws_region" },
    // No limit is put on a whole transfer: a large object may take any time.
    Synonym { first: "read_timeout", second: "timeout", kept_as: "read_timeout" },
];

struct Synonym {
    first: &'static str,
    second: &'static str,
    kept_as: &'static str,
}

/// Settings that are on or off. They are overruled by name, since Polars reads the environment too.
const SWITCHES: [&str; 4] =
    ["_skip_signature", "_s3_express", "_use_emulator", "_use_fabric_endpoint"];

fn is_switch(name: &str) -> bool {
    SWITCHES.iter().any(|end| name.ends_with(end))
}

fn is_on(settings: &Settings, name: &str) -> bool {
    let is_off = |value: &str| ["0", "false", "off", "no", "n"].contains(&&*value.to_lowercase());
    settings.get(name).is_some_and(|value| !is_off(value))
}

impl Cloud {
    pub fn of(url: &str) -> Result<&'static Self> {
        let (scheme, _) = split_scheme(url).unwrap_or_default();
        CLOUDS.into_iter().find(|cloud| cloud.schemes.contains(&scheme)).ok_or_else(|| {
            Error::Invalid(format!("{scheme}:// is not supported; use s3://, gs:// or az://"))
        })
    }

    /// `None` if this cloud has no such setting.
    pub fn canonical(&self, name: &str) -> Option<String> {
        fn spelt<Key: FromStr + AsRef<str>>(name: &str) -> Option<String> {
            Some(name.parse::<Key>().ok()?.as_ref().to_owned())
        }
        match self.provider {
            Provider::Amazon => spelt::<AmazonS3ConfigKey>(name),
            Provider::Google => spelt::<GoogleConfigKey>(name),
            Provider::Azure => spelt::<AzureConfigKey>(name),
        }
    }

    /// The option that an environment variable stands for, if it is one of this cloud's.
    pub fn option_of(&self, variable: &str) -> Option<String> {
        if variable.starts_with(&self.prefix.to_ascii_uppercase()) {
            return Some(variable.to_ascii_lowercase());
        }
        let other = self.other_variables.iter().find(|(name, _)| *name == variable);
        other.map(|(_, option)| (*option).to_owned())
    }

    /// Picks this cloud's settings. A name with the cloud's prefix wins over one without.
    pub fn settings(&self, options: impl Iterator<Item = (String, String)>) -> Settings {
        let mut options: Vec<_> = options.collect();
        options.sort_by_key(|(name, _)| name.starts_with(self.prefix));
        let mut settings: Settings = options
            .into_iter()
            .filter_map(|(name, value)| Some((self.canonical(&name)?, value)))
            .collect();
        for synonym in SYNONYMS {
            let second = settings.remove(synonym.second);
            if let Some(value) = settings.remove(synonym.first).or(second) {
                settings.insert(synonym.kept_as.to_owned(), value);
            }
        }
        // Google's and Azure's clients would put a second slash after it.
        for name in self.endpoint {
            if let Some(endpoint) = settings.get_mut(*name) {
                endpoint.truncate(endpoint.trim_end_matches('/').len());
            }
        }
        settings
    }

    /// Whether a setting says where a bucket is.
    pub fn is_place(&self, name: &str) -> bool {
        self.endpoint.contains(&name) || self.address.contains(&name)
    }

    /// Whether these settings say who one is, or that one is nobody.
    pub fn has_login(&self, settings: &Settings) -> bool {
        self.login_names().any(|name| is_on(settings, name))
    }

    /// Whether these settings ask for requests without a signature.
    pub fn is_anonymous(&self, settings: &Settings) -> bool {
        is_on(settings, &format!("{}skip_signature", self.prefix))
    }

    /// Takes out whatever says who one is, to make way for a credential provider.
    pub fn remove_logins(&self, settings: &mut Settings) {
        for name in self.login_names() {
            if settings.remove(name).is_some() && is_switch(name) {
                settings.insert(name.to_owned(), "false".to_owned());
            }
        }
    }

    fn login_names(&self) -> impl Iterator<Item = &'static str> {
        self.logins.iter().flat_map(|login| login.chosen_by).copied()
    }

    /// The options, and what the environment adds to them without changing their meaning.
    pub fn resolve(&self, options: Settings, environment: Settings) -> Settings {
        let overruled = self.overruled(&options, &environment);
        let has_wrong_endpoint =
            overruled.contains(&AZURE_ENDPOINT) && environment.contains_key(AZURE_ENDPOINT);
        let mut settings = Settings::new();
        for (name, value) in environment {
            if !overruled.contains(&name.as_str()) {
                settings.insert(name, value);
            } else if is_switch(&name) {
                settings.insert(name, "false".to_owned());
            }
        }
        settings.extend(options);
        if has_wrong_endpoint {
            name_azure_endpoint(&mut settings);
        }
        if is_on(&settings, "google_skip_signature") {
            // The library's writes ignore the switch, and would look for the machine's identity.
            settings.insert("google_bearer_token".to_owned(), String::new());
        }
        settings
    }

    fn overruled(&self, options: &Settings, environment: &Settings) -> Vec<&'static str> {
        let any_given = |names: &[&str]| names.iter().any(|name| is_on(options, name));
        let mut overruled = Vec::new();
        if any_given(self.endpoint) {
            overruled.extend(self.endpoint);
        }
        if let Some(chosen) = self.logins.iter().find(|login| any_given(login.chosen_by)) {
            overruled.extend(self.login_names().filter(|name| !chosen.draws_on.contains(name)));
            overruled.push(AZURE_LOGIN_TYPE);
        }
        let accounts = options.get(AZURE_ACCOUNT).zip(environment.get(AZURE_ACCOUNT));
        if accounts.is_some_and(|(wanted, other)| wanted != other) {
            overruled.extend(self.endpoint);
            overruled.extend([AZURE_KEY, AZURE_SAS]);
        }
        overruled
    }
}

/// Makes the account that a URL names an option, in place of another and of what belongs to that.
pub(super) fn choose_azure_account(options: &mut Settings, account: &str) {
    let given = options.insert(AZURE_ACCOUNT.to_owned(), account.to_owned());
    if given.is_some_and(|given| given != account) {
        options.retain(|name, _| ![AZURE_ENDPOINT, AZURE_KEY, AZURE_SAS].contains(&name.as_str()));
        name_azure_endpoint(options);
    }
}

/// Spells out the account's usual endpoint, or Polars would take the environment's.
fn name_azure_endpoint(settings: &mut Settings) {
    let Some(account) = settings.get(AZURE_ACCOUNT) else { return };
    let endpoint = if is_on(settings, "azure_use_fabric_endpoint") {
        format!("https://{account}.blob.fabric.microsoft.com")
    } else {
        format!("https://{account}.blob.core.windows.net")
    };
    settings.entry(AZURE_ENDPOINT.to_owned()).or_insert(endpoint);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(cloud: &Cloud, text: &str) -> Settings {
        let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
        cloud.settings(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())))
    }

    #[track_caller]
    fn check(cloud: &Cloud, options: &str, environment: &str, added: &str) {
        let resolved = cloud.resolve(settings(cloud, options), settings(cloud, environment));
        assert_eq!(resolved, settings(cloud, &format!("{options} {added}")));
    }

    #[test]
    fn the_tables_use_canonical_names() {
        for cloud in CLOUDS {
            let logins = cloud.logins.iter().flat_map(|login| [login.chosen_by, login.draws_on]);
            for name in logins.chain([cloud.endpoint, cloud.address]).flatten() {
                assert_eq!(cloud.canonical(name).as_deref(), Some(*name));
            }
        }
    }

    #[test]
    fn amazon() {
        let keys = "access_key_id=k secret_access_key=s token=t";
        check(&AMAZON, "endpoint=a", "aws_endpoint_url_s3=b aws_endpoint_url=c", "");
        check(&AMAZON, "", "aws_endpoint_url_s3=b aws_endpoint_url=c", "endpoint=b");
        check(&AMAZON, "default_region=a", "aws_region=b", "");
        check(&AMAZON, "endpoint=a skip_signature=false", keys, keys);
        check(&AMAZON, "access_key_id=mine", keys, "secret_access_key=s");
        check(&AMAZON, "web_identity_token_file=f", &format!("{keys} role_arn=r"), "role_arn=r");
        check(&AMAZON, keys, "aws_skip_signature=true", "skip_signature=false");
    }

    #[test]
    fn google() {
        check(&GOOGLE, "service_account_key=k", "service_account=f bearer_token=t", "");
        check(&GOOGLE, "application_credentials=f", "service_account=g base_url=u", "base_url=u");
    }

    #[test]
    fn azure() {
        check(&AZURE, "sas_token=s", "account_key=k token=t credential_type=access_key", "");
        check(&AZURE, "endpoint=a", "use_emulator=true", "use_emulator=false");
        check(&AZURE, "client_id=c", "client_secret=s account_key=k", "client_secret=s");
        check(&AZURE, "account_name=a", "account_key=k", "account_key=k");
        let other = "account_name=b account_key=k endpoint=e";
        check(&AZURE, "account_name=a", other, "endpoint=https://a.blob.core.windows.net");
    }
}
