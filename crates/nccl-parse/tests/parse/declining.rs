//! A file that only begins like one format goes on to the next, whole. The samples are synthetic.

use nccl_parse::Table::Warnings;

use crate::support::{parse, parse_clean};

const WARNING: &str = "node0:7:7 [0] init.cc:12 NCCL WARN Duplicate GPU detected\n";

#[test]
fn a_log_may_begin_like_xml_or_json() {
    let long_comment = format!("<!-- {} -->", "Describe the fault. ".repeat(5000));
    for opening in [&long_comment, "<system><user/></system>", r#"{"version": 1, "env": []}"#] {
        let parsed = parse_clean(format!("{opening}\n{WARNING}"));
        assert_eq!(parsed.kind, Some("nccl_log"));
        assert_eq!(parsed.show(Warnings, "line message"), ["2 Duplicate GPU detected"]);
    }
}

#[test]
fn a_file_that_all_decline_has_no_kind() {
    let parsed = parse([&[2_u8; 100][..], WARNING.as_bytes()].concat());
    assert_eq!(parsed.kind, None);
    assert!(parsed.rows(Warnings).is_empty());
}
