//! Runs the parser, and gathers its batches.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

use nccl_parse::arrow::array::RecordBatch;
use nccl_parse::{Parser, Request, Table};

/// Each table's batches.
pub type Tables = BTreeMap<Table, Vec<RecordBatch>>;

thread_local! {
    static EMITTED: RefCell<Tables> = RefCell::default();
    /// Making the builders of all columns takes as long as parsing an input, so runs share them,
    /// as a scan's files do.
    static PARSER: RefCell<Parser<'static>> = {
        let request = Box::leak(Box::new(Request::everything()));
        RefCell::new(Parser::new(request, Box::leak(Box::new(keep))))
    };
}

/// Each array must be valid, since some are built unchecked.
fn keep(table: Table, batch: RecordBatch) -> ControlFlow<()> {
    for column in batch.columns() {
        column.to_data().validate_full().expect("a valid array");
    }
    EMITTED.with_borrow_mut(|tables| tables.entry(table).or_default().push(batch));
    ControlFlow::Continue(())
}

/// Every table that `read` fills.
pub fn tables(read: impl FnOnce(&mut Parser)) -> Tables {
    PARSER.with_borrow_mut(|parser| {
        read(parser);
        parser.flush();
    });
    EMITTED.take()
}

/// The tables that `read` fills, given a new parser for this request.
pub fn tables_of(request: &Request, read: impl FnOnce(&mut Parser)) -> Tables {
    let mut emit = keep;
    let mut parser = Parser::new(request, &mut emit);
    read(&mut parser);
    parser.finish();
    EMITTED.take()
}
