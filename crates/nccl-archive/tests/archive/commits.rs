//! What becomes visible when, also where writers race or fail.

use std::fs;
use std::ops::ControlFlow;

use nccl_archive::nccl_parse::Table;
use nccl_archive::nccl_parse::arrow::array::AsArray;
use nccl_archive::{Archive, Error, Ingest, IngestOptions, StorageOptions, Task};

use crate::support::{CUT_GZIP, Site, counts, find, log, run_task};

#[test]
fn rows_count_from_their_commit_and_only_once() {
    let site = Site::new();
    site.write("a.log", log(&[1, 2]));
    let mut ingest = site.plan(&site.runs());
    let staged = run_task(&ingest);
    assert_eq!(site.open().rows(Table::Perf), 0);
    assert!(ingest.accept(staged).unwrap().is_empty());
    assert_eq!(ingest.finish().rows[&Table::Perf], 2);
    assert_eq!(counts(&site.ingest(&site.runs())), "0 added, 0 replaced, 1 skipped");
    assert_eq!(site.sizes(), [1, 2]);
}

#[test]
fn the_slower_of_two_writers_adds_only_what_the_faster_did_not() {
    let site = Site::new();
    let shared = site.write("a.log", log(&[1]));
    site.write("b.log", log(&[2]));
    let mut slower = site.plan(&site.runs());
    let staged = run_task(&slower);
    site.ingest(&shared);
    slower.accept(staged).unwrap();
    assert_eq!(counts(&slower.finish()), "1 added, 0 replaced, 1 skipped");
    assert_eq!(site.sizes(), [1, 2]);
}

#[test]
fn writers_that_start_together_add_each_file_once() {
    let site = &Site::new();
    let shared = &site.write("shared.log", log(&[100]));
    let write = |size: i64| {
        let own = site.write(&format!("{size}.log"), log(&[size]));
        site.ingest(shared).added + site.ingest(&own).added
    };
    let added: u64 = std::thread::scope(|scope| {
        let writers = [1, 2, 3, 4].map(|size| scope.spawn(move || write(size)));
        writers.into_iter().map(|writer| writer.join().unwrap()).sum()
    });
    assert_eq!(added, 5);
    assert_eq!(site.sizes(), [1, 2, 3, 4, 100]);
}

#[test]
fn a_task_may_travel_and_run_twice() {
    let site = Site::new();
    site.write("a.log", log(&[1]));
    site.write("cut.gz", CUT_GZIP);
    let mut ingest = site.plan(&site.runs());
    run_task(&ingest);
    let task: Task =
        serde_json::from_str(&serde_json::to_string(&ingest.task(0)).unwrap()).unwrap();
    let result = serde_json::to_string(&task.run(&StorageOptions::default()).unwrap()).unwrap();
    ingest.accept(serde_json::from_str(&result).unwrap()).unwrap();
    ingest.tidy().unwrap();
    assert_eq!(ingest.finish().problems[0]["file"].as_string_view().value(0), "cut.gz");
    assert_eq!(site.sizes(), [1]);
}

#[test]
fn a_strict_ingest_with_a_problem_leaves_nothing() {
    let site = Site::new();
    site.write("a.log", log(&[1]));
    site.write("cut.gz", CUT_GZIP);
    let mut options = IngestOptions::default();
    options.strict = true;
    let report = site.ingest_with(&find(&site.runs()), options);
    assert_eq!(report.added, 0);
    assert_eq!(report.problems[0].num_rows(), 1);
    assert!(site.sizes().is_empty());
}

#[test]
fn a_folder_with_other_files_does_not_become_an_archive() {
    let site = Site::new();
    site.write("a.log", log(&[1]));
    let refusal = Ingest::plan(&find(&site.runs()), site.runs(), IngestOptions::default(), 1);
    assert!(matches!(refusal, Err(Error::Archive(_))));
    assert_eq!(fs::read_dir(site.runs()).unwrap().count(), 1);
}

#[test]
fn a_snapshot_may_be_damaged_but_no_commit() {
    let site = Site::new();
    site.ingest(&site.write("a.log", log(&[1])));
    let commits = site.archive().join("_commits");
    fs::write(commits.join("snapshot.json"), "{").unwrap();
    assert_eq!(site.sizes(), [1]);

    let error_after = |commit: &str| {
        fs::write(commits.join("000000000002.json"), commit).unwrap();
        Archive::open(site.archive(), &StorageOptions::default()).err().unwrap()
    };
    let escaping = r#"{"format_version":1,"add":[{"path":"../a.parquet","rows":1,"bytes":1}]}"#;
    assert!(matches!(error_after(escaping), Error::Damaged { .. }));
    assert!(matches!(error_after("{"), Error::Damaged { .. }));
    assert!(matches!(error_after(r#"{"format_version":2}"#), Error::TooNew { found: 2, .. }));
}

#[test]
fn a_watcher_can_interrupt() {
    let site = Site::new();
    let sources = find(&site.write("a.log", log(&[1])));
    let stop = |_| ControlFlow::Break(());
    let result = nccl_archive::ingest(&sources, site.archive(), IngestOptions::default(), stop);
    assert!(matches!(result, Err(Error::Interrupted)));
    site.ingest_with(&sources, IngestOptions::default());
    assert_eq!(site.sizes(), [1]);
}
