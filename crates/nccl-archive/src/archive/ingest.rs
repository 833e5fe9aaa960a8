//! Adds the tables of some files to an archive.

use std::collections::HashSet;
use std::collections::btree_map::{BTreeMap, Entry as Slot};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use nccl_parse::arrow::array::{AsArray, RecordBatch};
use nccl_parse::arrow::datatypes::Int64Type;
use nccl_parse::{Parser, Request, Table};

use super::Archive;
use super::data::{self, DataWriter};
use super::log::{Change, DataFile};
use super::store::Store;
use crate::source::Entry;
use crate::work::{Control, Progress, guarded, thread_pool};
use crate::{Error, Result, Sources};

/// What an ingest did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Ingested {
    /// Files that are new in the archive.
    pub added: u64,
    /// Files that it held already.
    pub skipped: u64,
    /// The rows written to each table.
    pub rows: BTreeMap<Table, u64>,
    /// The rows written to `problems`.
    pub problems: Vec<RecordBatch>,
}

/// Adds the sources' files to the archive at `location`, which is created if need be.
///
/// `watch` is called about ten times a second on the calling thread, and may stop the work. With
/// `strict`, nothing is added if there are problems; the result then lists them.
pub fn ingest(
    sources: &Sources,
    location: impl AsRef<Path>,
    strict: bool,
    mut watch: impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<Ingested> {
    if let Some(source) = sources.archives().first() {
        let name = source.location();
        return Err(Error::Invalid(format!(
            "{name} is an archive already; copy its folder instead"
        )));
    }
    let mut archive = Archive::open_or_create(location.as_ref())?;
    let request = sources.complete(Request::everything());
    loop {
        let known = file_ids(&archive)?;
        let new: Vec<&Entry> =
            sources.entries.iter().filter(|e| !known.contains(&e.id())).collect();
        let skipped = (sources.entries.len() - new.len()) as u64;
        let store = &*archive.store;
        let staged = stage_all(&new, &request, store, &mut watch)?;
        let mut report = Ingested { skipped, problems: staged.problems, ..Ingested::default() };
        if new.is_empty() || (strict && !report.problems.is_empty()) {
            discard(store, &staged.files);
            return Ok(report);
        }
        let change =
            Change { add: staged.files, labels: sources.labels().to_vec(), ..Change::default() };
        if archive.state.commit(store, &change)? {
            report.added = new.len() as u64;
            for file in &change.add {
                if let Some(table) = Table::from_name(file.table()) {
                    *report.rows.entry(table).or_default() += file.rows;
                }
            }
            return Ok(report);
        }
        discard(store, &change.add);
    }
}

fn file_ids(archive: &Archive) -> Result<HashSet<i64>> {
    let mut ids = HashSet::new();
    for file in archive.state.files_of(Table::Files.name()) {
        for batch in data::read(&*archive.store, file, &["file_id"])? {
            let batch = batch.map_err(|error| Error::Archive(format!("{}: {error}", file.path)))?;
            let column = batch.columns().first().and_then(|c| c.as_primitive_opt::<Int64Type>());
            ids.extend(column.into_iter().flatten().flatten());
        }
    }
    Ok(ids)
}

/// Parquet files that no commit names yet.
#[derive(Default)]
struct Staged {
    files: Vec<DataFile>,
    problems: Vec<RecordBatch>,
}

fn discard(store: &dyn Store, files: &[DataFile]) {
    // A file that stays behind is harmless, as no commit names it.
    files.iter().for_each(|file| drop(store.delete(&file.path)));
}

fn stage_all(
    entries: &[&Entry],
    request: &Request,
    store: &dyn Store,
    watch: &mut impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<Staged> {
    let pool = thread_pool()?;
    let control = &Control::new(entries.iter().map(|entry| entry.size).sum());
    let cost: u64 = entries.iter().map(|entry| entry.cost()).sum();
    let share = cost.div_ceil(pool.current_num_threads() as u64).clamp(1 << 22, 1 << 28);
    let mut so_far = 0;
    let shares = entries.chunk_by(|entry, _| {
        so_far = if so_far >= share { 0 } else { so_far } + entry.cost();
        so_far < share
    });
    let (mut all, mut failure) = (Staged::default(), None);
    pool.in_place_scope(|scope| {
        let (sender, results) = channel();
        for share in shares {
            let sender = sender.clone();
            scope.spawn(move |_| {
                drop(sender.send(guarded(|| stage(share, request, store, control))))
            });
        }
        drop(sender);
        loop {
            match results.recv_timeout(Duration::from_millis(100)) {
                Ok(Ok(staged)) => {
                    all.files.extend(staged.files);
                    all.problems.extend(staged.problems);
                }
                Ok(Err(error)) => drop(failure.get_or_insert(error)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if failure.is_some() || watch(control.progress()).is_break() {
                failure.get_or_insert(Error::Interrupted);
                control.stop();
            }
        }
    });
    match failure {
        Some(error) => {
            discard(store, &all.files);
            Err(error)
        }
        None => Ok(all),
    }
}

fn stage(
    entries: &[&Entry],
    request: &Request,
    store: &dyn Store,
    control: &Control,
) -> Result<Staged> {
    let mut staged = Staged::default();
    let mut writers = BTreeMap::new();
    let mut write = |table: Table, batch: RecordBatch| {
        let writer = match writers.entry(table) {
            Slot::Occupied(slot) => slot.into_mut(),
            Slot::Vacant(slot) => {
                slot.insert(DataWriter::new(store, table.name(), batch.schema())?)
            }
        };
        writer.write(&batch)?;
        staged.problems.extend((table == Table::Problems).then_some(batch));
        Ok(())
    };
    let mut outcome = Ok(());
    let mut emit = |table, batch| {
        outcome = write(table, batch);
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let mut parser = Parser::new(request, &mut emit);
    for entry in entries {
        if !parser.stopped() && !control.is_stopped() {
            entry.parse(&mut parser, control, u64::MAX);
        }
    }
    parser.finish();
    outcome?;
    if control.is_stopped() {
        return Err(Error::Interrupted);
    }
    for writer in writers.into_values() {
        let file = writer.finish().inspect_err(|_| discard(store, &staged.files))?;
        staged.files.push(file);
    }
    Ok(staged)
}
