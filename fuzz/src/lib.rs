//! What the fuzz targets share. `make fuzz` runs them.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::ops::ControlFlow;

use nccl_parse::arrow::array::RecordBatch;
use nccl_parse::{Origin, Parser, Request, Table};

/// Each table's batches.
pub type Tables = BTreeMap<Table, Vec<RecordBatch>>;

/// Every table that `read` fills. Each array must be valid, since some are built unchecked.
pub fn tables(read: impl FnOnce(&mut Parser)) -> Tables {
    let (request, mut tables) = (Request::everything(), Tables::new());
    let mut keep = |table, batch: RecordBatch| {
        for column in batch.columns() {
            column.to_data().validate_full().expect("a valid array");
        }
        tables.entry(table).or_default().push(batch);
        ControlFlow::Continue(())
    };
    let mut parser = Parser::new(&request, &mut keep);
    read(&mut parser);
    parser.finish();
    tables
}

/// The tables of one file.
pub fn parse(mut input: impl BufRead) -> Tables {
    tables(|parser| {
        parser.parse(Origin::named("input"), &mut input);
    })
}

/// Like [`parse`], and checks that the size of the reader's buffer changes nothing.
pub fn parse_twice(bytes: &[u8]) {
    assert_eq!(parse(bytes), parse(std::io::BufReader::with_capacity(61, bytes)));
}
