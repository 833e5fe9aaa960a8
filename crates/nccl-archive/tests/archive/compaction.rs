//! Compaction changes no row, and deletes only what dead writers left.

use std::fs;
use std::ops::ControlFlow;

use nccl_archive::nccl_parse::Table;

use crate::support::{Site, counts, log, run_task};

#[test]
fn small_parts_become_one_whose_files_can_still_be_replaced() {
    let site = Site::new();
    for size in 1..=3 {
        site.ingest(&site.write(&format!("{size}.log"), log(&[size])));
    }
    let report = site.compact();
    assert_eq!(report.merged, 3 * report.written);
    assert_eq!(site.open().files(Table::Perf).len(), 1);
    assert_eq!(site.sizes(), [1, 2, 3]);
    assert_eq!(site.compact().merged, 0);

    site.write_at("2.log", log(&[2, 4]), 1);
    assert_eq!(counts(&site.ingest(&site.runs())), "0 added, 1 replaced, 2 skipped");
    assert_eq!(site.sizes(), [1, 2, 3, 4]);
}

#[test]
fn a_dead_writers_files_go_and_a_users_stay() {
    let site = Site::new();
    let source = site.write("a.log", log(&[1]));
    run_task(&site.plan(&source));
    let users_file = site.archive().join("tests/weekly.parquet");
    fs::write(&users_file, "mine").unwrap();
    assert!(site.compact().leftovers > 0);
    assert!(site.sizes().is_empty());
    assert!(users_file.exists());
}

#[test]
fn a_live_writer_whose_files_were_taken_does_its_task_again() {
    let site = Site::new();
    let mut ingest = site.plan(&site.write("a.log", log(&[1])));
    let staged = run_task(&ingest);
    site.compact();
    assert_eq!(ingest.accept(staged).unwrap(), [0]);
    let staged_again = run_task(&ingest);
    assert!(ingest.accept(staged_again).unwrap().is_empty());
    assert_eq!(counts(&ingest.finish()), "1 added, 0 replaced, 0 skipped");
    assert_eq!(site.sizes(), [1]);
}

#[test]
fn a_merge_does_not_bring_back_rows_that_were_replaced_meanwhile() {
    let site = Site::new();
    site.ingest(&site.write("a.log", log(&[1])));
    site.ingest(&site.write("b.log", log(&[9])));
    let grown = site.write_at("a.log", log(&[1, 2]), 1);
    let replace_before_merge = |_| {
        site.ingest(&grown);
        ControlFlow::Continue(())
    };
    nccl_archive::compact(site.open(), replace_before_merge).unwrap();
    assert_eq!(site.sizes(), [1, 2, 9]);
}
