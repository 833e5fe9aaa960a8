//! Synthetic logs, and a look at an archive that does not go through this crate's own reader.

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use nccl_archive::nccl_parse::Table;
use nccl_archive::nccl_parse::arrow::array::{AsArray, RecordBatch};
use nccl_archive::nccl_parse::arrow::datatypes::Int64Type;
use nccl_archive::{
    Archive, Compacted, Ingest, IngestOptions, Ingested, Options, Sources, Staged, StorageOptions,
};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use tempfile::TempDir;

/// One launch with a row for each size. The sizes tell a test's rows apart.
pub fn log(sizes: &[i64]) -> String {
    let mut text = String::from(
        "# nThread 1 nGpus 1 minBytes 8 maxBytes 8 step: 2(factor) warmup iters: 1 iters: 1\n\
         # Using devices\n\
         #  Rank  0 Group  0 Pid  1 on n1 device  0 [0000:00:06] Test GPU\n\
         # size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n",
    );
    for size in sizes {
        text += &format!("{size} {size} int8 sum -1 50.00 0.00 0.00 0 50.00 0.00 0.00 0\n");
    }
    text
}

/// The start of a gzip file, and no more.
pub const CUT_GZIP: [u8; 4] = [0x1f, 0x8b, 8, 0];

/// A folder of runs, and a place for their archive.
pub struct Site {
    folder: TempDir,
}

impl Site {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap() }
    }

    pub fn runs(&self) -> PathBuf {
        self.folder.path().join("runs")
    }

    pub fn archive(&self) -> PathBuf {
        self.folder.path().join("archive")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.write_at(name, content, 0)
    }

    /// Writes a run whose last change was so many minutes into some day.
    pub fn write_at(&self, name: &str, content: impl AsRef<[u8]>, minute: u64) -> PathBuf {
        let path = self.runs().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        let time = UNIX_EPOCH + Duration::from_secs(1_700_000_000 + 60 * minute);
        File::options().write(true).open(&path).unwrap().set_modified(time).unwrap();
        path
    }

    pub fn ingest(&self, source: &Path) -> Ingested {
        self.ingest_with(&find(source), IngestOptions::default())
    }

    pub fn ingest_with(&self, sources: &Sources, options: IngestOptions) -> Ingested {
        nccl_archive::ingest(sources, self.archive(), options, |_| ControlFlow::Continue(()))
            .unwrap()
    }

    /// An ingest of one task, for a test that decides when each step happens.
    pub fn plan(&self, source: &Path) -> Ingest {
        let ingest = Ingest::plan(&find(source), self.archive(), IngestOptions::default(), 1);
        ingest.inspect(|ingest| assert_eq!(ingest.task_bytes().len(), 1)).unwrap()
    }

    pub fn open(&self) -> Archive {
        Archive::open(self.archive(), &StorageOptions::default()).unwrap()
    }

    pub fn compact(&self) -> Compacted {
        nccl_archive::compact(self.open(), |_| ControlFlow::Continue(())).unwrap()
    }

    /// The rows of `perf` that the commits count. Its folder must hold nothing else.
    pub fn perf(&self) -> Vec<RecordBatch> {
        let mut counted = self.open().files(Table::Perf);
        counted.sort();
        let entries = fs::read_dir(self.archive().join("perf")).into_iter().flatten();
        let mut present: Vec<String> =
            entries.map(|entry| entry.unwrap().path().display().to_string()).collect();
        present.sort();
        assert_eq!(present, counted);
        let read = |path: &String| {
            let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap());
            reader.unwrap().build().unwrap().map(Result::unwrap)
        };
        counted.iter().flat_map(read).collect()
    }

    /// The archived sizes, sorted.
    pub fn sizes(&self) -> Vec<i64> {
        let mut sizes: Vec<i64> = self.perf().iter().flat_map(sizes_in).collect();
        sizes.sort_unstable();
        sizes
    }
}

pub fn find(source: &Path) -> Sources {
    Sources::find(&[source], &Options::default()).unwrap()
}

pub fn run_task(ingest: &Ingest) -> Staged {
    ingest.task(0).run(&StorageOptions::default()).unwrap()
}

pub fn sizes_in(perf: &RecordBatch) -> Vec<i64> {
    perf["size_bytes"].as_primitive::<Int64Type>().values().to_vec()
}

pub fn counts(report: &Ingested) -> String {
    format!("{} added, {} replaced, {} skipped", report.added, report.replaced, report.skipped)
}
