//! A folder in an object store, as the home of an archive.
//!
//! An object appears whole or not at all, and put-if-absent decides the races between writers.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{Error as StoreError, ObjectStoreExt, PutMode};
use tokio::io::AsyncWriteExt;

use super::bucket::Bucket;
use super::keys::is_plain;
use super::store::{Store, Upload};
use crate::error::{Error, Result};

/// S3's answers to a conditional write that met another one under way. They decide nothing.
const UNDECIDED: [&str; 2] = ["ConditionalRequestConflict", "OperationAborted"];
const UNDECIDED_TRIES: usize = 20;

/// A folder in a bucket.
pub(crate) struct RemoteStore {
    bucket: Arc<Bucket>,
    folder: String,
}

impl RemoteStore {
    pub fn new(bucket: Arc<Bucket>, folder: &str) -> Self {
        Self { bucket, folder: folder.to_owned() }
    }

    fn key(&self, name: &str) -> Result<Key> {
        let key = Key::parse(format!("{}/{name}", self.folder).trim_matches('/'));
        let key = key.map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error));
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

impl Store for RemoteStore {
    fn locate(&self, name: &str) -> String {
        let parts = [&*self.bucket.url, &self.folder, name];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
    }

    fn read(&self, name: &str) -> Result<Option<Bytes>> {
        let key = self.key(name)?;
        let mut content = Vec::new();
        let download = self.bucket.download(key.as_ref());
        match download.and_then(|mut download| download.read_to_end(&mut content)) {
            Ok(_) => Ok(Some(content.into())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::io("read", self.locate(name))(error)),
        }
    }

    fn create(&self, name: &str, content: Bytes) -> Result<bool> {
        let api = &self.bucket.access.api;
        let key = self.key(name)?;
        self.run("write", name, async {
            for _ in 0..UNDECIDED_TRIES {
                match api.put_opts(&key, content.clone().into(), PutMode::Create.into()).await {
                    Err(StoreError::AlreadyExists { source, .. }) => {
                        let answer = source.to_string();
                        if !UNDECIDED.iter().any(|code| answer.contains(code)) {
                            break;
                        }
                    }
                    result => return result.map(|_| true),
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            Ok(false)
        })
    }

    fn upload(&self, name: &str) -> Result<Box<dyn Upload>> {
        let api = Arc::clone(&self.bucket.access.api);
        let writer = BufWriter::new(api, self.key(name)?).with_max_concurrency(2);
        Ok(Box::new(RemoteUpload {
            writer: Some(writer),
            bytes: 0,
            bucket: Arc::clone(&self.bucket),
        }))
    }

    fn delete(&self, name: &str) -> Result<()> {
        let key = self.key(name)?;
        self.run("delete", name, async {
            match self.bucket.access.api.delete(&key).await {
                Err(StoreError::NotFound { .. }) => Ok(()),
                result => result,
            }
        })
    }

    fn top(&self) -> Result<Vec<String>> {
        self.bucket.children(&self.folder).map_err(Error::io("list", self.locate("")))
    }

    fn list(&self) -> Result<Vec<String>> {
        let objects = self.bucket.list(&self.folder).map_err(Error::io("list", self.locate("")))?;
        let plain = objects.iter().filter(|object| is_plain(&object.key));
        let names = plain.filter_map(|object| object.key.strip_prefix(&self.folder));
        let names = names.map(|name| name.trim_start_matches('/'));
        Ok(names.filter(|name| name.split('/').count() == 2).map(str::to_owned).collect())
    }

    fn delete_abandoned(&self) -> Result<u64> {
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
        let result = self.bucket.runtime.block_on(writer.shutdown());
        result.map_err(|error| match error.downcast::<StoreError>() {
            Ok(store_error) => self.bucket.explain(&store_error),
            Err(other) => other,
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
