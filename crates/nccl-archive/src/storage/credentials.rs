//! Credentials that a function of the caller's hands out: kept while they last, renewed before
//! they expire, and put into the form that each cloud's client takes.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use futures::channel::oneshot;
use object_store::aws::AwsCredential;
use object_store::azure::{AzureAccessKey, AzureCredential, split_sas};
use object_store::gcp::GcpCredential;

use crate::error::Cause;

/// A request keeps its signature through all its retries, so credentials must outlast them.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);

/// Keys or a token.
#[derive(Clone)]
pub struct Credentials {
    /// Named as by Polars' credential providers. For S3: `aws_access_key_id`,
    /// `aws_secret_access_key` and perhaps `aws_session_token`. For Google: `bearer_token`. For
    /// Azure, one of `bearer_token`, `account_key` and `sas_token`.
    pub fields: BTreeMap<String, String>,
    /// `None` if they last.
    pub expiry: Option<SystemTime>,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.fields.keys()).finish()
    }
}

/// Hands out credentials. It may block, and is called by one thread at a time.
pub type CredentialProvider = Box<dyn Fn() -> Result<Credentials, Cause> + Send + Sync>;

/// Why there are no credentials to be had.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct NoCredentials(String);

impl From<NoCredentials> for object_store::Error {
    fn from(failure: NoCredentials) -> Self {
        Self::Generic { store: "credential provider", source: Box::new(failure) }
    }
}

/// A provider with its latest answer, which the clients of all buckets share.
pub(super) struct Renewer {
    provider: Mutex<CredentialProvider>,
    /// Never locked while the provider runs, which may be waiting for the thread that wants this.
    latest: Mutex<Option<Answer>>,
}

#[derive(Clone)]
struct Answer {
    credentials: Credentials,
    /// `None` for never.
    renew_at: Option<SystemTime>,
}

impl Answer {
    fn new(credentials: Credentials, now: SystemTime) -> Self {
        let renew_at = credentials.expiry.map(|expiry| {
            let lifetime = expiry.duration_since(now).unwrap_or_default();
            expiry - RENEWAL_MARGIN.min(lifetime / 2)
        });
        Self { credentials, renew_at }
    }

    /// The credentials as their users see them: they expire when they are to be renewed.
    fn lent(&self) -> Credentials {
        Credentials { fields: self.credentials.fields.clone(), expiry: self.renew_at }
    }
}

fn is_ahead(time: Option<SystemTime>) -> bool {
    time.is_none_or(|time| SystemTime::now() < time)
}

impl Renewer {
    pub fn new(provider: CredentialProvider) -> Arc<Self> {
        Arc::new(Self { provider: Mutex::new(provider), latest: Mutex::default() })
    }

    /// Credentials that may be used until their expiry.
    pub async fn get(self: &Arc<Self>) -> Result<Credentials, NoCredentials> {
        if let Some(credentials) = self.fresh() {
            return Ok(credentials);
        }
        // Not on a runtime's thread: dropping the runtime would wait for the provider, which may
        // wait for a lock that the dropper holds, such as Python's GIL.
        let (sender, receiver) = oneshot::channel();
        let renewer = Arc::clone(self);
        let thread = std::thread::Builder::new().spawn(move || sender.send(renewer.renew()).ok());
        thread.map_err(|error| NoCredentials(format!("could not start a thread: {error}")))?;
        receiver.await.map_err(|_| NoCredentials("the credential provider panicked".to_owned()))?
    }

    /// The values that were handed out last, which no message may show.
    pub fn secrets(&self) -> Vec<String> {
        let latest = self.latest();
        latest.iter().flat_map(|answer| answer.credentials.fields.values().cloned()).collect()
    }

    fn latest(&self) -> MutexGuard<'_, Option<Answer>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn fresh(&self) -> Option<Credentials> {
        self.latest().as_ref().filter(|answer| is_ahead(answer.renew_at)).map(Answer::lent)
    }

    fn renew(&self) -> Result<Credentials, NoCredentials> {
        let provider = self.provider.lock().unwrap_or_else(PoisonError::into_inner);
        // Another thread may have renewed them while this one waited.
        if let Some(credentials) = self.fresh() {
            return Ok(credentials);
        }
        let credentials = provider().or_else(|cause| {
            // A passing fault of the provider need not end a long run.
            let old = self.latest().clone().map(|answer| answer.credentials);
            old.filter(|old| is_ahead(old.expiry)).ok_or_else(|| NoCredentials(cause.to_string()))
        })?;
        let answer = Answer::new(credentials, SystemTime::now());
        Ok(self.latest().insert(answer).lent())
    }
}

type Fields = BTreeMap<String, String>;

/// The form in which one cloud's client takes credentials.
pub(super) trait CloudCredential: Sized + Send + Sync {
    /// Completes "the credential provider must give ...".
    const NEEDS: &str;

    /// Takes its own fields out. `None` if one is missing or unusable.
    fn take(fields: &mut Fields) -> Option<Self>;

    fn of(mut fields: Fields) -> Result<Self, NoCredentials> {
        // The library panics on a value that cannot be sent in a header.
        if fields.values().any(|value| value.is_empty() || value.contains(char::is_control)) {
            let reason = "the credential provider gave a value that is empty or holds a line break \
                          or another control character";
            return Err(NoCredentials(reason.to_owned()));
        }
        // The names that it did give stay unsaid: a muddled answer may hold a secret as a name.
        let muddled =
            || NoCredentials(format!("the credential provider must give {}", Self::NEEDS));
        Self::take(&mut fields).filter(|_| fields.is_empty()).ok_or_else(muddled)
    }
}

impl CloudCredential for AwsCredential {
    const NEEDS: &str = "aws_access_key_id, aws_secret_access_key and perhaps aws_session_token \
                         for S3, and nothing else";

    fn take(fields: &mut Fields) -> Option<Self> {
        Some(Self {
            key_id: fields.remove("aws_access_key_id")?,
            secret_key: fields.remove("aws_secret_access_key")?,
            token: fields.remove("aws_session_token"),
        })
    }
}

impl CloudCredential for GcpCredential {
    const NEEDS: &str = "bearer_token for Google's store, and nothing else";

    fn take(fields: &mut Fields) -> Option<Self> {
        Some(Self { bearer: fields.remove("bearer_token")? })
    }
}

impl CloudCredential for AzureCredential {
    const NEEDS: &str = "one well-formed bearer_token, account_key or sas_token for Azure";

    fn take(fields: &mut Fields) -> Option<Self> {
        let (name, value) = fields.pop_first()?;
        match name.as_str() {
            "bearer_token" => Some(Self::BearerToken(value)),
            "account_key" => AzureAccessKey::try_new(&value).ok().map(Self::AccessKey),
            "sas_token" => split_sas(&value).ok().map(Self::SASToken),
            _ => None,
        }
    }
}

/// A [`Renewer`], as one cloud's client asks it.
pub(super) struct ForClient<Credential> {
    renewer: Arc<Renewer>,
    credential: PhantomData<Credential>,
}

impl<Credential> ForClient<Credential> {
    pub fn new(renewer: &Arc<Renewer>) -> Self {
        Self { renewer: Arc::clone(renewer), credential: PhantomData }
    }
}

impl<Credential> fmt::Debug for ForClient<Credential> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a credential provider")
    }
}

#[async_trait]
impl<Credential: CloudCredential> object_store::CredentialProvider for ForClient<Credential> {
    type Credential = Credential;

    async fn get_credential(&self) -> object_store::Result<Arc<Credential>> {
        let credentials = self.renewer.get().await?;
        Ok(Arc::new(Credential::of(credentials.fields)?))
    }
}
