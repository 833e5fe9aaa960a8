//! The settings and credentials for object stores.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use nccl_archive::{CredentialProvider, Credentials, ProfileReader, StorageOptions};
use pyo3::prelude::*;

use crate::relay::Relayed;
use crate::watch::detached;

/// What a credential provider returns in Polars: the fields, and the expiry in Unix seconds.
type Provided = (BTreeMap<String, String>, Option<f64>);

#[derive(FromPyObject)]
struct Profile {
    endpoint: Option<String>,
    region: Option<String>,
    provider: Option<Py<PyAny>>,
}

/// The text of what `function` raises is shown to the user as it stands.
fn credential_provider(function: Py<PyAny>) -> CredentialProvider {
    let function = Relayed(function);
    Box::new(move || {
        let (fields, seconds) = function.call(Vec::new(), |py, outcome| {
            let answer = outcome.and_then(|answer| answer.extract::<Provided>());
            answer.map_err(|error| error.value(py).to_string().into())
        })?;
        // A time beyond what the clock can hold is as good as never.
        let since_epoch = seconds.and_then(|time| Duration::try_from_secs_f64(time.max(0.0)).ok());
        Ok(Credentials {
            fields,
            expiry: since_epoch.and_then(|time| UNIX_EPOCH.checked_add(time)),
        })
    })
}

fn profile_reader(function: Py<PyAny>) -> ProfileReader {
    let function = Relayed(function);
    Box::new(move |name| {
        let profile: Profile = function.call(vec![name], |_, outcome| Ok(outcome?.extract()?))?;
        Ok(nccl_archive::Profile {
            endpoint: profile.endpoint,
            region: profile.region,
            provider: profile.provider.map(credential_provider),
        })
    })
}

#[pyclass(frozen)]
pub(crate) struct Storage(pub StorageOptions);

#[pymethods]
impl Storage {
    #[new]
    #[pyo3(signature = (options, provider=None, read_profile=None))]
    fn new(
        options: HashMap<String, String>,
        provider: Option<Py<PyAny>>,
        read_profile: Option<Py<PyAny>>,
    ) -> Self {
        let mut storage: StorageOptions = options.into_iter().collect();
        if let Some(function) = provider {
            storage = storage.credential_provider(credential_provider(function));
        }
        if let Some(function) = read_profile {
            storage = storage.profile_reader(profile_reader(function));
        }
        Self(storage)
    }

    /// The text of a small file, however it is encoded.
    fn read_text(&self, py: Python, path: PathBuf) -> PyResult<String> {
        detached(py, || nccl_archive::read_text(path, &self.0))
    }

    fn scrub(&self, text: &str) -> String {
        self.0.scrub(text)
    }

    fn for_workers(&self) -> BTreeMap<String, String> {
        self.0.for_workers()
    }

    fn access(&self, py: Python, url: &str) -> PyResult<Access> {
        detached(py, || nccl_archive::Access::new(url, &self.0)).map(Access)
    }
}

#[pyclass(frozen)]
pub(crate) struct Access(nccl_archive::Access);

#[pymethods]
impl Access {
    fn settings(&self) -> BTreeMap<String, String> {
        self.0.settings()
    }

    fn has_provider(&self) -> bool {
        self.0.has_provider()
    }

    fn credentials(&self, py: Python) -> PyResult<Provided> {
        let Credentials { fields, expiry } = detached(py, || self.0.credentials())?;
        let since_epoch = expiry.map(|time| time.duration_since(UNIX_EPOCH).unwrap_or_default());
        Ok((fields, since_epoch.map(|time| time.as_secs_f64())))
    }
}
