//! AWS profiles: which one counts, if any. Reading one is left to a function of the caller's.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cloud::{AMAZON, Settings};
use super::credentials::{CredentialProvider, Renewer};
use crate::error::Cause;

/// The options that name a profile, and the variables. The first that is set counts.
pub(super) const PROFILE_OPTIONS: [&str; 2] = ["aws_profile", "profile"];
const PROFILE_VARIABLES: [&str; 2] = ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"];

/// What a profile in `~/.aws` says about S3.
#[derive(Default)]
pub struct Profile {
    /// Used unless an option or a variable gives one.
    pub endpoint: Option<String>,
    /// Used unless an option or a variable gives one.
    pub region: Option<String>,
    /// `None` if it names no way to log in.
    pub provider: Option<CredentialProvider>,
}

/// Reads the profile of this name, or the default one, which need not exist.
pub type ProfileReader = Box<dyn Fn(Option<&str>) -> Result<Profile, Cause> + Send + Sync>;

/// A [`Profile`] in use.
pub(super) struct ActiveProfile {
    /// Its endpoint and region.
    pub place: Settings,
    pub renewer: Option<Arc<Renewer>>,
}

impl From<Profile> for ActiveProfile {
    fn from(profile: Profile) -> Self {
        let mut place = Settings::new();
        place.extend(profile.endpoint.map(|endpoint| ("aws_endpoint".to_owned(), endpoint)));
        place.extend(profile.region.map(|region| ("aws_region".to_owned(), region)));
        Self { place, renewer: profile.provider.map(Renewer::new) }
    }
}

/// Which profile is to be read.
pub(super) enum Choice<'s> {
    Named(&'s str),
    Default,
    Neither,
}

/// Everything that bears on the choice.
pub(super) struct Circumstances<'s> {
    pub options: &'s BTreeMap<String, String>,
    pub variables: &'s BTreeMap<String, String>,
    /// S3's settings among the options, and among the variables.
    pub given: Settings,
    pub inherited: Settings,
    /// A provider takes the place of any identity in the environment.
    pub has_provider: bool,
}

impl<'s> Circumstances<'s> {
    pub fn choice(&self) -> Choice<'s> {
        if let Some(name) = PROFILE_OPTIONS.iter().find_map(|option| self.options.get(*option)) {
            return Choice::Named(name);
        }
        // As in Amazon's own tools, keys in the environment beat a profile that it names.
        let inherits_keys = self.inherited.contains_key("aws_access_key_id")
            || AMAZON.is_anonymous(&self.inherited);
        if AMAZON.has_login(&self.given) || (inherits_keys && !self.has_provider) {
            return Choice::Neither;
        }
        if let Some(name) = PROFILE_VARIABLES.iter().find_map(|name| self.variables.get(*name)) {
            return Choice::Named(name);
        }
        // A pod's or a container's role gives way only to a profile that somebody has named.
        if AMAZON.has_login(&self.inherited) && !self.has_provider {
            return Choice::Neither;
        }
        Choice::Default
    }
}
