//! Listing, choosing and scanning.

use std::collections::HashSet;
use std::error::Error as _;
use std::fs;

use nccl_archive::nccl_parse::arrow::array::AsArray;
use nccl_archive::nccl_parse::arrow::datatypes::Int64Type;
use nccl_archive::nccl_parse::{Request, Table};
use nccl_archive::{Error, Options, Sources, StorageOptions, read_text};

use crate::support::{CUT_GZIP, Site, find, log, sizes_in};

fn scanned_sizes(sources: &Sources) -> Vec<i64> {
    let scan = sources.scan(Request::default().table(Table::Perf)).unwrap();
    scan.flat_map(|item| sizes_in(&item.unwrap().1)).collect()
}

#[test]
fn rows_come_in_path_order_however_the_work_is_shared() {
    let site = Site::new();
    let sizes: Vec<i64> = (1..=200).collect();
    for &size in sizes.iter().rev() {
        site.write(&format!("{size:03}.log"), log(&[size]));
    }
    let sources = find(&site.runs());
    assert_eq!(scanned_sizes(&sources), sizes);
    let mut head = sources.scan_head(Request::default().table(Table::Perf)).unwrap();
    assert_eq!(sizes_in(&head.next().unwrap().unwrap().1), [1]);
    let progress = head.progress();
    assert!(progress.done < progress.total, "{progress:?}");
}

#[test]
fn an_unreadable_file_is_a_problem_and_stops_nothing() {
    let site = Site::new();
    site.write("a.gz", CUT_GZIP);
    site.write("b.log", log(&[8]));
    let sources = find(&site.runs());
    assert_eq!(scanned_sizes(&sources), [8]);
    let mut problems = sources.scan(Request::default().table(Table::Problems)).unwrap();
    let (_, batch) = problems.next().unwrap().unwrap();
    assert_eq!(batch["file"].as_string_view().value(0), "a.gz");
    assert_eq!(batch["code"].as_string_view().value(0), "unreadable_file");
}

#[cfg(unix)]
#[test]
fn links_and_inner_archives_add_no_rows() {
    let site = Site::new();
    let original = site.write("night/a.log", log(&[8]));
    site.ingest(&original);
    fs::rename(site.archive(), site.runs().join("archive")).unwrap();
    fs::hard_link(&original, site.runs().join("same.log")).unwrap();
    std::os::unix::fs::symlink(site.runs().join("night"), site.runs().join("latest")).unwrap();
    let sources = Sources::find(&[site.runs(), original], &Options::default()).unwrap();
    assert_eq!(scanned_sizes(&sources), [8]);
    assert_eq!(sources.listing().unwrap()["file"].as_string_view().value(0), "night/a.log");
    assert!(sources.archives().is_empty());
}

#[test]
fn files_are_chosen_by_their_labels_before_any_is_read() {
    let site = Site::new();
    site.write("site=a/1.log", log(&[1]));
    site.write("site=b/1.log", log(&[2]));
    site.write("site=c/notes.txt", "unrelated");
    let sources = find(&site.runs());
    let listing = sources.listing().unwrap();
    let sites: Vec<&str> = listing["site"].as_string_view().iter().flatten().collect();
    assert_eq!(sites, ["a", "b", "c"]);
    let ids = listing["file_id"].as_primitive::<Int64Type>();
    let only = |row| sources.only(&HashSet::from([ids.value(row)]));
    assert_eq!(scanned_sizes(&only(1)), [2]);
    assert!(only(1).any_recognised().unwrap());
    assert!(!only(2).any_recognised().unwrap());
}

#[test]
fn a_source_without_results_is_an_error() {
    let site = Site::new();
    site.write("notes.txt", "unrelated");
    let error = |source| Sources::find(&[source], &Options::default()).err().unwrap();
    assert!(matches!(error(site.runs()), Error::Invalid(text) if text.ends_with("at 1 file")));
    assert!(matches!(error(site.runs().join("absent")), Error::NotFound(_)));
    assert!(matches!(error(site.runs().join("*.log")), Error::NotFound(_)));
}

#[test]
fn text_is_decoded_and_a_failure_keeps_its_cause() {
    let site = Site::new();
    let storage = StorageOptions::default();
    site.write("my plan", b"\xff\xfeo\0k\0");
    let url = format!("file://{}/my%20plan", site.runs().display());
    assert_eq!(read_text(url, &storage).unwrap(), "ok");
    let error = read_text(site.write("cut.gz", CUT_GZIP), &storage).unwrap_err();
    assert!(error.source().unwrap().is::<std::io::Error>(), "{error}");
}
