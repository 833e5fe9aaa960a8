//! What must hold for every file, however ruined.

use std::collections::BTreeSet;
use std::io::BufReader;

use libfuzzer_sys::Corpus;
use nccl_parse::arrow::array::{AsArray, RecordBatch};
use nccl_parse::arrow::datatypes::Int64Type;
use nccl_parse::{Origin, Request, Table};

use crate::parsing::{Tables, tables, tables_of};

/// A second reading more than doubles a run's time, so only one input in so many gets it.
const SECOND_READING_PERIOD: usize = 11;

/// Parses a file, and checks its rows.
pub fn check_file(name: &str, bytes: &[u8]) -> Tables {
    let all = tables(|parser| {
        parser.parse(Origin::named(name), &mut &bytes[..]);
    });
    check_rows(&all, bytes.len());
    if bytes.len().is_multiple_of(SECOND_READING_PERIOD) {
        check_second_reading(name, bytes, &all);
    }
    all
}

/// Checks a file, and lets it into the corpus only if its kind is one of these. Otherwise all
/// targets would drift towards the log's reader, which takes any text.
pub fn check_kind(name: &str, bytes: &[u8], kinds: &[&str]) -> Corpus {
    let is_wanted = kind(&check_file(name, bytes)).is_some_and(|kind| kinds.contains(&kind));
    if is_wanted { Corpus::Keep } else { Corpus::Reject }
}

/// Checks that the tables of one file of `size` bytes fit that size and each other.
pub fn check_rows(tables: &Tables, size: usize) {
    assert_eq!(row_count(&tables[&Table::Files]), 1);
    for (&table, batches) in tables {
        if table != Table::Files && table != Table::Problems {
            assert!(kind(tables).is_some(), "{table:?} has rows of an unrecognised file");
            assert!(row_count(batches) <= size, "{table:?} has more rows than the file has bytes");
        }
    }
    assert!(numbers(tables, Table::Problems, "count").all(|count| count > 0));
    let launches: BTreeSet<i64> = numbers(tables, Table::Tests, "test").collect();
    assert_eq!(launches.len(), numbers(tables, Table::Tests, "test").count());
    for table in [Table::Perf, Table::Devices] {
        let has_launch = |test| launches.contains(&test);
        assert!(numbers(tables, table, "test").all(has_launch), "{table:?} names no launch");
    }
}

/// A new parser must find the same rows, though it gets a few bytes at a time, makes small batches
/// and is asked for one table alone.
fn check_second_reading(name: &str, bytes: &[u8], all: &Tables) {
    let choice = bytes.len() / SECOND_READING_PERIOD % all.len();
    let (&table, batches) = all.iter().nth(choice).expect("an index within the length");
    let read = |request: Request| {
        tables_of(&request, |parser| {
            parser.parse(Origin::named(name), &mut BufReader::with_capacity(61, bytes));
        })
    };
    // What is not asked for is not searched for problems, so these are compared with the rest.
    if table == Table::Files || table == Table::Problems {
        return assert_eq!(&read(Request::everything()), all);
    }
    let [whole] = batches.as_slice() else { return };
    let batch_rows = whole.num_rows().div_ceil(2);
    let alone = read(Request::default().table(table).batch_rows(batch_rows));
    let mut start = 0;
    for batch in &alone[&table] {
        assert_eq!(batch, &whole.slice(start, batch.num_rows()));
        start += batch.num_rows();
    }
    assert_eq!(start, whole.num_rows());
}

fn kind(tables: &Tables) -> Option<&str> {
    tables[&Table::Files][0]["kind"].as_string_view().iter().next()?
}

fn row_count(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::num_rows).sum()
}

fn numbers(tables: &Tables, table: Table, column: &str) -> impl Iterator<Item = i64> {
    let batches = tables.get(&table).into_iter().flatten();
    batches.flat_map(move |batch| batch[column].as_primitive::<Int64Type>()).flatten()
}
