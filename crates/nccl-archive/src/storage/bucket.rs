//! Lists and reads the objects of a bucket, through blocking calls.
//!
//! Every error leaves here as an `io::Error` of one line, without secrets.

use std::collections::{HashMap, HashSet};
use std::error::Error as _;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};
use std::{mem, process};

use bytes::{Buf, Bytes};
use chrono::{DateTime, Utc};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use object_store::list::PaginatedListOptions;
use object_store::{Error as StoreError, GetOptions, GetRange, GetResult, ListResult, ObjectMeta};
use tokio::runtime::Runtime;

use super::client::{Access, HOW_TO_LOG_IN};
use super::credentials::NoCredentials;
use super::keys::{self, Disguised};
use super::settings::StorageOptions;
use crate::error::{Error, Result};

/// What a listing says of one object.
pub(crate) struct Object {
    pub key: String,
    pub size: u64,
    pub modified: DateTime<Utc>,
}

impl Object {
    fn listed(meta: &ObjectMeta) -> Self {
        let key = keys::listed(&meta.location).into_owned();
        Self { key, size: meta.size, modified: meta.last_modified }
    }

    /// What a console's "create folder" leaves.
    fn is_folder_marker(&self) -> bool {
        self.size == 0 && self.key.ends_with('/')
    }
}

/// Drops the empty objects that have others below them. BlobFuse and AzCopy mark a folder so.
fn drop_markers_without_slash(objects: &mut Vec<Object>) {
    let empty = objects.iter().filter(|object| object.size == 0);
    let mut empty_keys: HashSet<&str> = empty.map(|object| object.key.as_str()).collect();
    let mut markers = HashSet::new();
    for Object { key, .. } in objects.iter() {
        let folders = key.match_indices('/').map(|(end, _)| &key[..end]);
        markers.extend(folders.filter(|folder| empty_keys.remove(folder)).map(str::to_owned));
    }
    objects.retain(|object| !markers.contains(&object.key));
}

/// A client for one bucket.
pub(crate) struct Bucket {
    /// `s3://name`
    pub url: String,
    pub(super) access: Access,
    /// Not shared between scans: a runtime that lives on has no threads in a forked child.
    pub(super) runtime: Arc<Runtime>,
    /// The process in which the runtime's threads run.
    process_id: u32,
}

impl Drop for Bucket {
    /// A forked child keeps its copy for good: it would wait for threads that it does not have,
    /// and its connections are the parent's.
    fn drop(&mut self) {
        if process::id() != self.process_id {
            mem::forget(Arc::clone(&self.runtime));
            mem::forget(Arc::clone(&self.access.api));
        }
    }
}

/// The clients for the buckets of some sources, each made when it is first needed.
pub(crate) struct Buckets {
    options: StorageOptions,
    clients: Mutex<HashMap<String, Arc<Bucket>>>,
}

impl Buckets {
    pub fn new(options: &StorageOptions) -> Self {
        Self { options: options.clone(), clients: Mutex::default() }
    }

    /// Takes a bucket's URL, such as `s3://name`.
    pub fn get(&self, url: &str) -> Result<Arc<Bucket>> {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(url) {
            return Ok(Arc::clone(client));
        }
        let client = Bucket::connect(url, &self.options)?;
        clients.insert(url.to_owned(), Arc::clone(&client));
        Ok(client)
    }
}

/// How the keys below a folder begin.
fn prefix_of(folder: &str) -> String {
    if folder.is_empty() { String::new() } else { format!("{folder}/") }
}

/// An error's text, and that of its deepest cause where it adds anything: "connection refused".
fn with_deepest_cause(error: &StoreError) -> String {
    let text = error.to_string();
    let deepest = std::iter::successors(error.source(), |&cause| cause.source()).last();
    match deepest.map(ToString::to_string) {
        Some(cause) if !text.contains(&cause) => format!("{text}: {cause}"),
        _ => text,
    }
}

/// The library sorts only some requests' errors by their status. A listing's has it in its text.
fn is_denial(error: &StoreError, code: Option<&str>) -> bool {
    let text = error.to_string();
    matches!(error, StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. })
        || ["status code: 401", "status code: 403"].iter().any(|status| text.contains(status))
        || matches!(code, Some("AccessDenied" | "InvalidAccessKeyId" | "SignatureDoesNotMatch"))
}

/// Why a request could not even be signed, if that is what happened.
fn lack_of_credentials(error: &StoreError) -> Option<String> {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    if let Some(failure) = causes.find_map(|cause| cause.downcast_ref::<NoCredentials>()) {
        return Some(failure.to_string());
    }
    // An Amazon machine is asked for its role with a PUT there. No key that we write ends so.
    let text = error.to_string();
    let has_asked_machine = text.contains("PUT ") && text.contains("/latest/api/token in ");
    has_asked_machine.then(|| format!("this machine gave no role to log in with: {HOW_TO_LOG_IN}"))
}

impl Bucket {
    pub fn connect(url: &str, options: &StorageOptions) -> Result<Arc<Self>> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.map_err(Error::io("start", "threads"))?;
        Ok(Arc::new(Self {
            url: url.to_owned(),
            access: Access::new(url, options)?,
            runtime: Arc::new(runtime),
            process_id: process::id(),
        }))
    }

    /// One line without secrets. A server's own words can repeat the request, so only its code stays.
    pub(super) fn explain(&self, error: &StoreError) -> io::Error {
        if let Some(reason) = lack_of_credentials(error) {
            // Of no special kind: it is no fault of one object, so it ends the whole work.
            return io::Error::other(self.access.options.scrub(&reason.replace('\n', " ")));
        }
        let text = error.to_string();
        let code = text.split_once("<Code>").and_then(|(_, rest)| Some(rest.split_once('<')?.0));
        let (kind, reason) = match (error, code) {
            (_, Some("NoSuchBucket" | "ContainerNotFound")) => {
                (io::ErrorKind::NotFound, format!("the bucket {} does not exist", self.url))
            }
            (StoreError::NotFound { .. }, _) => {
                (io::ErrorKind::NotFound, "it does not exist".to_owned())
            }
            _ if is_denial(error, code) => {
                let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
                let reason = format!("access was denied{code}; check the keys and their rights");
                (io::ErrorKind::PermissionDenied, reason)
            }
            (_, Some(code)) => (io::ErrorKind::Other, format!("the server answered {code}")),
            (_, None) => (io::ErrorKind::Other, with_deepest_cause(error)),
        };
        io::Error::new(kind, self.access.options.scrub(&reason.replace('\n', " ")))
    }

    pub(super) fn run<T>(
        &self,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> io::Result<T> {
        self.runtime.block_on(request).map_err(|error| self.explain(&error))
    }

    /// Every object below a folder, but for the markers of folders.
    pub fn list(&self, folder: &str) -> io::Result<Vec<Object>> {
        let mut objects = Vec::new();
        self.each_page(folder, PaginatedListOptions::default(), |page| {
            objects.extend(page.objects.iter().map(Object::listed));
        })?;
        drop_markers_without_slash(&mut objects);
        objects.retain(|object| !object.is_folder_marker());
        Ok(objects)
    }

    /// The names of the objects and folders in a folder.
    pub(super) fn children(&self, folder: &str) -> io::Result<Vec<String>> {
        let prefix = prefix_of(folder);
        let mut names = Vec::new();
        let options = PaginatedListOptions { delimiter: Some("/".into()), ..Default::default() };
        self.each_page(folder, options, |page| {
            let objects = page.objects.iter().map(|object| &object.location);
            for key in objects.chain(&page.common_prefixes).map(keys::listed) {
                // Without a name, it is the folder's own marker.
                let name = key.strip_prefix(&prefix).filter(|name| !name.is_empty());
                names.extend(name.map(|name| name.strip_suffix('/').unwrap_or(name).to_owned()));
            }
        })?;
        Ok(names)
    }

    fn each_page(
        &self,
        folder: &str,
        mut options: PaginatedListOptions,
        mut take: impl FnMut(ListResult),
    ) -> io::Result<()> {
        let prefix = Some(prefix_of(folder)).filter(|prefix| !prefix.is_empty());
        loop {
            let page =
                self.run(self.access.api.list_paginated(prefix.as_deref(), options.clone()))?;
            take(page.result);
            options.page_token = page.page_token.filter(|token| !token.is_empty());
            if options.page_token.is_none() {
                return Ok(());
            }
        }
    }

    pub fn head(&self, key: &str) -> io::Result<Object> {
        let meta = self.get(key, GetOptions { head: true, ..GetOptions::default() })?.meta;
        Ok(Object { key: key.to_owned(), size: meta.size, modified: meta.last_modified })
    }

    /// One object, as the listing of its folder would show it. [`Bucket::head`] drops the fraction
    /// of a second from its time, which would give it a second `file_id`.
    pub fn find(&self, key: &str) -> io::Result<Object> {
        let object = self.head(key)?;
        let options = PaginatedListOptions { max_keys: Some(1), ..Default::default() };
        let page = self.run(self.access.api.list_paginated(Some(key), options))?;
        let mut listed = page.result.objects.iter().map(Object::listed);
        Ok(listed.find(|listed| listed.key == key).unwrap_or(object))
    }

    fn get(&self, key: &str, mut options: GetOptions) -> io::Result<GetResult> {
        if !keys::is_plain(key) {
            options.extensions.insert(Disguised(self.access.signer()));
        }
        self.run(self.access.api.get_opts(&keys::requested(key)?, options))
    }

    pub fn download(self: &Arc<Self>, key: &str) -> io::Result<Download> {
        let answer = self.get(key, GetOptions::default())?;
        Ok(Download {
            bucket: Arc::clone(self),
            key: key.to_owned(),
            e_tag: answer.meta.e_tag.clone(),
            stream: answer.into_stream(),
            chunk: Bytes::new(),
            received: 0,
            resumed_at: 0,
        })
    }
}

/// An object's content as it arrives.
pub(crate) struct Download {
    bucket: Arc<Bucket>,
    key: String,
    e_tag: Option<String>,
    stream: BoxStream<'static, object_store::Result<Bytes>>,
    chunk: Bytes,
    received: u64,
    resumed_at: u64,
}

impl Download {
    /// The library's retries end two minutes after a request began, however much has arrived. So a
    /// request that brought anything is followed by another, for the rest of the same content.
    fn next_chunk(&mut self) -> io::Result<Option<Bytes>> {
        loop {
            let error = match self.bucket.run(self.stream.next().map(Option::transpose)) {
                Ok(chunk) => return Ok(chunk),
                Err(error) => error,
            };
            if self.received == self.resumed_at || self.e_tag.is_none() {
                return Err(error);
            }
            let rest = GetOptions {
                range: Some(GetRange::Offset(self.received)),
                if_match: self.e_tag.clone(),
                ..GetOptions::default()
            };
            self.stream = self.bucket.get(&self.key, rest)?.into_stream();
            self.resumed_at = self.received;
        }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.next_chunk()? else { return Ok(0) };
            self.received += chunk.len() as u64;
            self.chunk = chunk;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
