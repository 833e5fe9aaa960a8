//! Object stores, through blocking calls.

use std::collections::HashMap;
use std::error::Error as _;
use std::io::{self, Read, Write};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{Error as StoreError, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use tokio::io::AsyncWriteExt;
use tokio::runtime::Runtime;

use super::{StorageOptions, Store, Upload};
use crate::{Error, Result};

/// A client for one bucket.
pub(crate) struct Bucket {
    /// `s3://name`
    pub url: String,
    client: Arc<dyn ObjectStore>,
    /// Not shared between jobs, for the same reason as their thread pools.
    runtime: Runtime,
    options: StorageOptions,
}

impl std::fmt::Debug for Bucket {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.url)
    }
}

fn bucket_end(url: &str) -> usize {
    url.match_indices('/').nth(2).map_or(url.len(), |(at, _)| at)
}

fn parse_key(key: &str) -> io::Result<Key> {
    Key::parse(key).map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))
}

impl Bucket {
    /// Splits a URL into its bucket's URL and its key.
    pub fn split(url: &str) -> Result<(&str, &str)> {
        let start = url.find("://").map_or(0, |at| at + 3);
        let (bucket, key) = url.split_at(bucket_end(url));
        let login = url[start..].split_once('@').is_some_and(|(user, _)| {
            user.split_once(':').is_some_and(|(name, _)| !name.contains('/'))
        });
        // A `?` is also a wildcard, and a folder after it may be a label: `node?/night=1`.
        let query = url
            .split('/')
            .any(|name| name.split_once('?').is_some_and(|(_, rest)| rest.contains('=')));
        if login || query {
            let why = "a URL must not hold credentials; give them as storage options or in the environment";
            return Err(Error::Invalid(why.to_owned()));
        }
        Ok((bucket, key.trim_matches('/')))
    }

    pub fn connect(url: &str, options: &StorageOptions) -> Result<Arc<Self>> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.map_err(Error::io("start", "threads"))?;
        Ok(Arc::new(Self {
            url: url.to_owned(),
            client: options.client(url)?,
            runtime,
            options: options.clone(),
        }))
    }

    /// The client for a URL's bucket, made only if `known` has none.
    pub fn shared(
        url: &str,
        known: &mut HashMap<String, Arc<Self>>,
        options: &StorageOptions,
    ) -> Result<Arc<Self>> {
        let bucket = &url[..bucket_end(url)];
        if !known.contains_key(bucket) {
            known.insert(bucket.to_owned(), Self::connect(bucket, options)?);
        }
        Ok(Arc::clone(&known[bucket]))
    }

    /// One line without secrets. A server's own words can repeat the request, so only its code stays.
    fn explain(&self, error: &StoreError) -> io::Error {
        let text = error.to_string();
        let code = text.split_once("<Code>").and_then(|(_, rest)| Some(rest.split_once('<')?.0));
        let deepest = std::iter::successors(error.source(), |&cause| cause.source()).last();
        let (kind, reason) = match (error, code) {
            (_, Some("NoSuchBucket" | "ContainerNotFound")) => {
                (io::ErrorKind::NotFound, format!("the bucket {} does not exist", self.url))
            }
            (StoreError::NotFound { .. }, _) => {
                (io::ErrorKind::NotFound, "it does not exist".to_owned())
            }
            (StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. }, _)
            | (_, Some("AccessDenied" | "InvalidAccessKeyId" | "SignatureDoesNotMatch")) => {
                let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
                (
                    io::ErrorKind::PermissionDenied,
                    format!("access was denied{code}; check the keys and their rights"),
                )
            }
            (_, Some(code)) => (io::ErrorKind::Other, format!("the server answered {code}")),
            _ => {
                let cause = deepest.map(ToString::to_string).filter(|cause| !text.contains(cause));
                (
                    io::ErrorKind::Other,
                    cause.map_or(text.clone(), |cause| format!("{text}: {cause}")),
                )
            }
        };
        io::Error::new(kind, self.options.scrub(&reason.replace('\n', " ")))
    }

    fn run<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        self.runtime.block_on(request).map_err(|error| self.explain(&error))
    }

    /// Everything below a folder.
    pub fn list(&self, folder: &str) -> io::Result<Vec<ObjectMeta>> {
        self.run(self.client.list(Some(&parse_key(folder)?)).try_collect())
    }

    pub fn head(&self, key: &str) -> io::Result<ObjectMeta> {
        self.run(self.client.head(&parse_key(key)?))
    }

    pub fn download(self: &Arc<Self>, key: &str) -> io::Result<impl Read + use<>> {
        let stream = self.run(self.client.get(&parse_key(key)?))?.into_stream();
        Ok(Download { stream, chunk: Bytes::new(), bucket: Arc::clone(self) })
    }
}

struct Download {
    stream: BoxStream<'static, object_store::Result<Bytes>>,
    chunk: Bytes,
    bucket: Arc<Bucket>,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.bucket.run(self.stream.next().map(Option::transpose))? else {
                return Ok(0);
            };
            self.chunk = chunk;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

/// A folder in a bucket.
pub(crate) struct Remote {
    bucket: Arc<Bucket>,
    folder: String,
}

impl Remote {
    pub fn new(bucket: Arc<Bucket>, folder: &str) -> Self {
        Self { bucket, folder: folder.to_owned() }
    }

    pub fn connect(url: &str, options: &StorageOptions) -> Result<Self> {
        let (bucket, folder) = Bucket::split(url)?;
        Ok(Self::new(Bucket::connect(bucket, options)?, folder))
    }

    fn key(&self, name: &str) -> Result<Key> {
        let key = parse_key(format!("{}/{name}", self.folder).trim_matches('/'));
        key.map_err(Error::io("use", self.locate(name)))
    }

    fn run<T>(
        &self,
        verb: &str,
        name: &str,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T> {
        self.bucket.run(request).map_err(Error::io(verb, self.locate(name)))
    }
}

impl Store for Remote {
    fn locate(&self, name: &str) -> String {
        let parts = [&*self.bucket.url, &self.folder, name];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
    }

    fn read(&self, name: &str) -> Result<Option<Bytes>> {
        let key = self.key(name)?;
        self.run("read", name, async {
            match self.bucket.client.get(&key).await {
                Err(StoreError::NotFound { .. }) => Ok(None),
                found => found?.bytes().await.map(Some),
            }
        })
    }

    fn create(&self, name: &str, content: Bytes) -> Result<bool> {
        let key = self.key(name)?;
        self.run("write", name, async {
            match self.bucket.client.put_opts(&key, content.into(), PutMode::Create.into()).await {
                Err(StoreError::AlreadyExists { .. }) => Ok(false),
                done => done.map(|_| true),
            }
        })
    }

    fn upload(&self, name: &str) -> Result<Box<dyn Upload>> {
        let writer = BufWriter::new(Arc::clone(&self.bucket.client), self.key(name)?)
            .with_max_concurrency(2);
        Ok(Box::new(RemoteUpload {
            writer: Some(writer),
            bytes: 0,
            bucket: Arc::clone(&self.bucket),
        }))
    }

    fn delete(&self, name: &str) -> Result<()> {
        let key = self.key(name)?;
        self.run("delete", name, async {
            match self.bucket.client.delete(&key).await {
                Err(StoreError::NotFound { .. }) => Ok(()),
                done => done,
            }
        })
    }

    fn top(&self) -> Result<Vec<String>> {
        let own = self.key("")?;
        let found = self.run("list", "", self.bucket.client.list_with_delimiter(Some(&own)))?;
        let keys =
            found.objects.iter().map(|object| &object.location).chain(&found.common_prefixes);
        // A console's "create folder" leaves an object with the folder's own name.
        Ok(keys
            .filter(|&key| *key != own)
            .filter_map(|key| Some(key.filename()?.to_owned()))
            .collect())
    }

    fn list(&self) -> Result<Vec<String>> {
        let objects = self.bucket.list(&self.folder).map_err(Error::io("list", self.locate("")))?;
        let names =
            objects.iter().filter_map(|object| object.location.as_ref().strip_prefix(&self.folder));
        let names = names.map(|name| name.trim_start_matches('/'));
        Ok(names.filter(|name| name.split('/').count() == 2).map(str::to_owned).collect())
    }

    fn sweep(&self) -> Result<u64> {
        Ok(0)
    }

    fn is_remote(&self) -> bool {
        true
    }
}

struct RemoteUpload {
    writer: Option<BufWriter>,
    bytes: u64,
    bucket: Arc<Bucket>,
}

impl Write for RemoteUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // After a failure the writer must not be used again.
        let mut writer = self.writer.take().ok_or(io::ErrorKind::BrokenPipe)?;
        self.bucket.run(writer.put(Bytes::copy_from_slice(bytes)))?;
        self.writer = Some(writer);
        self.bytes += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for RemoteUpload {
    fn finish(mut self: Box<Self>) -> io::Result<u64> {
        let mut writer = self.writer.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let done = self.bucket.runtime.block_on(writer.shutdown());
        done.map_err(|error| {
            error.downcast().map_or_else(|other| other, |error| self.bucket.explain(&error))
        })?;
        Ok(self.bytes)
    }
}

impl Drop for RemoteUpload {
    fn drop(&mut self) {
        if let Some(mut writer) = self.writer.take() {
            let _ = self.bucket.run(writer.abort());
        }
    }
}
