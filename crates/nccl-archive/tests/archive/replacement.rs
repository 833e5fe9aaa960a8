//! When a file's archived rows give way, and when they must not.

use std::fs;

use nccl_archive::nccl_parse::Table;
use nccl_archive::nccl_parse::arrow::array::AsArray;
use nccl_archive::{IngestOptions, Ingested, Options, Sources};

use crate::support::{Site, counts, log, run_task, sizes_in};

fn ingest_night(site: &Site, night: &str, options: IngestOptions) -> Ingested {
    let sources = Sources::find(&[site.runs()], &Options::default().tag("night", night));
    site.ingest_with(&sources.unwrap(), options)
}

/// Each row of `perf` as `size@night`.
fn nights(site: &Site) -> Vec<String> {
    let mut rows = Vec::new();
    for batch in site.perf() {
        for (size, night) in sizes_in(&batch).iter().zip(batch["night"].as_string::<i32>()) {
            rows.push(format!("{size}@{}", night.unwrap()));
        }
    }
    rows.sort();
    rows
}

#[test]
fn a_log_that_grew_takes_the_place_of_its_rows_and_no_others() {
    let site = Site::new();
    site.write("a.log", log(&[1]));
    site.write("b.log", log(&[9]));
    site.ingest(&site.runs());
    let before = site.open();
    site.write_at("a.log", log(&[1, 2]), 1);
    assert_eq!(counts(&site.ingest(&site.runs())), "0 added, 1 replaced, 1 skipped");
    assert_eq!(site.sizes(), [1, 2, 9]);
    assert!(before.is_outdated(Table::Perf).unwrap());
}

#[test]
fn another_run_at_the_same_path_is_kept_beside_the_first() {
    let site = Site::new();
    site.ingest(&site.write("a.log", log(&[1])));
    let report = site.ingest(&site.write_at("a.log", log(&[2, 3]), 1));
    assert_eq!(counts(&report), "1 added, 0 replaced, 0 skipped");
    assert_eq!(site.sizes(), [1, 2, 3]);
}

#[test]
fn a_copy_and_an_earlier_state_add_nothing() {
    let site = Site::new();
    site.ingest(&site.write_at("a.log", log(&[1, 2]), 5));
    site.write_at("copy.log", log(&[1, 2]), 9);
    site.write_at("early.log", log(&[1]), 4);
    assert_eq!(counts(&site.ingest(&site.runs())), "0 added, 0 replaced, 3 skipped");
    assert_eq!(site.sizes(), [1, 2]);
}

#[test]
fn rows_stay_if_the_longer_file_is_gone_before_it_can_be_compared() {
    let site = Site::new();
    site.ingest(&site.write("a.log", log(&[1])));
    let grown = site.write_at("a.log", log(&[1, 2]), 1);
    let mut ingest = site.plan(&grown);
    let staged = run_task(&ingest);
    fs::remove_file(grown).unwrap();
    ingest.accept(staged).unwrap();
    assert_eq!(site.sizes(), [1, 1, 2]);
}

#[test]
fn a_slow_writer_does_not_undo_a_later_state() {
    let site = Site::new();
    site.ingest(&site.write("a.log", log(&[1])));
    let mut slower = site.plan(&site.write_at("a.log", log(&[1, 2]), 1));
    let staged = run_task(&slower);
    site.ingest(&site.write_at("a.log", log(&[1, 2, 3]), 2));
    slower.accept(staged).unwrap();
    assert_eq!(counts(&slower.finish()), "0 added, 0 replaced, 1 skipped");
    assert_eq!(site.sizes(), [1, 2, 3]);
}

#[test]
fn launches_keep_their_labels_until_a_reparse() {
    let site = Site::new();
    site.write("a.log", log(&[1]));
    ingest_night(&site, "mon", IngestOptions::default());
    site.write_at("a.log", log(&[1]) + &log(&[2]), 1);
    ingest_night(&site, "tue", IngestOptions::default());
    let report = ingest_night(&site, "wed", IngestOptions::default());
    assert_eq!(report.ignored_labels[0].archived.as_deref(), Some("tue"));
    assert_eq!(nights(&site), ["1@mon", "2@tue"]);

    let mut options = IngestOptions::default();
    options.reparse = true;
    assert_eq!(ingest_night(&site, "wed", options).replaced, 1);
    assert_eq!(nights(&site), ["1@wed", "2@wed"]);
}
