//! What must hold for any way of saving, cutting, reading or damaging the synthetic samples.

use std::io::{self, BufReader, Read};

use nccl_parse::Table::{Files, Perf, Problems, Tests};
use nccl_parse::{Request, Table};

use crate::perf_samples::*;
use crate::support::{Parsed, Random, parse, parse_clean, parse_with};

/// Each kind of last cell, since that is where a cut can pass for a whole row.
fn logs() -> Vec<String> {
    let trailing = |headings: &str, cells: &str| {
        log_with(&ROWS.replace('\n', &format!("{cells}\n")))
            .replace("#wrong\n", &format!("#wrong {headings}\n"))
    };
    let torn = torn_rows("7f3a:100:100 [0] NCCL INFO rings\n");
    vec![
        log(),
        log().replace("      0\n", "   1024\n").replace("0 OK", "12 FAILED"),
        log().replace("39.8125", "39.8125 FAILED"),
        log().replace("#wrong", "error").replace("      0", "  2e-07"),
        log()
            .replace("#wrong", "#wrong i_min i_max i_p99 i_cv%")
            .replace("      0", "  0 1.00 3.00 2.00 12.25"),
        trailing("timestamp", "  2026-01-28 01:07:02"),
        trailing("algo proto nchannels", "  RING  LL128  32"),
        prefixed(&log_with(&torn).replace("node0", "7f3a"), "0: "),
        log_with(&torn_rows("\nnode0:100:100 [0] net.cc:12 NCCL WARN retrying\n")),
    ]
}

fn samples() -> Vec<String> {
    let files = [
        JSON.into(),
        RCCL_JSON.into(),
        rccl_json_array(),
        RCCL_CSV.into(),
        RCCL_CSV.replace("\"0\"", "\"120\""),
    ];
    [logs(), files.to_vec()].concat()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

fn encodings(text: &str) -> [Vec<u8>; 5] {
    let crlf = text.replace('\n', "\r\n");
    let [little, big] = [u16::to_le_bytes, u16::to_be_bytes].map(|order| utf16(&crlf, order));
    [text.into(), crlf.into(), format!("\u{feff}{text}").into(), little, big]
}

#[test]
fn encodings_and_indents_change_nothing() {
    for text in samples() {
        let expected = parse_clean(&text).all_except("");
        let indented = ["    ", "\t"].map(|indent| prefixed(&text, indent).into_bytes());
        for (index, bytes) in encodings(&text).iter().chain(&indented).enumerate() {
            assert_eq!(parse(bytes).all_except(""), expected, "variant {index} of\n{text}");
        }
    }
}

#[test]
fn pasting_into_markdown_changes_no_row() {
    for text in logs() {
        let clean = parse_clean(&text);
        let squeezed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
        for pasted in [
            format!("# Results\n\nWe ran this:\n\n```text\n{text}```\n\nIs 39 GB/s low?\n"),
            format!("```{}```", text.trim_end().trim_end_matches(['#', '\n'])),
            prefixed(&text, "> "),
            text.lines().map(|line| format!("`{line}`\n")).collect(),
            text.replace('#', "\\#"),
            text.replace("# ", " "),
            text.replace(' ', "\u{a0}"),
            text.replace('\n', "\n\n"),
            text.lines().map(squeezed).collect(),
        ] {
            let parsed = parse(&pasted);
            let rows = |parsed: &Parsed| -> Vec<String> {
                parsed.rows(Perf).iter().map(|row| row.show_except("line")).collect()
            };
            assert_eq!(rows(&parsed), rows(&clean), "{pasted}");
            assert_eq!(
                parsed.show(Tests, "status hosts"),
                clean.show(Tests, "status hosts"),
                "{pasted}"
            );
            assert_eq!(parsed.problems(), [""; 0], "{pasted}");
        }
    }
}

#[test]
fn a_cut_gives_only_true_rows_and_no_false_pass() {
    let request = Request::default().table(Perf).columns(Tests, ["status"]);
    let measured = |parsed: &Parsed| -> Vec<String> {
        parsed.rows(Perf).iter().map(|row| row.show_except(CONTEXT)).collect()
    };
    for (index, text) in samples().iter().enumerate() {
        let whole = parse_clean(text);
        let (rows, passes) = (measured(&whole), whole.show(Tests, "status") == ["passed"]);
        assert_eq!(rows.len(), 2);
        // The logs share their preamble, so cutting it once is enough.
        let start = text.find("(elements)").filter(|_| index > 0).unwrap_or(0);
        let verdict_at = text.find("39.8125").or(text.rfind(']')).unwrap_or(text.len());
        for end in start..text.len() {
            let cut = &text[..end];
            let parsed = parse_with(&request, &mut cut.as_bytes());
            assert!(rows.starts_with(&measured(&parsed)), "{:?} from\n{cut}", measured(&parsed));
            if parsed.show(Tests, "status").contains(&"passed".to_owned()) {
                assert!(passes && end > verdict_at && measured(&parsed) == rows, "{cut}");
            }
        }
    }
}

#[test]
fn buffer_and_batch_sizes_change_nothing() {
    let mut random = Random(1);
    for text in samples().into_iter().chain([logs().concat() + ROWS]) {
        for bytes in encodings(&text) {
            let expected = parse(&bytes).all_except("");
            for capacity in [1, 2 + random.below(60), 1000 + random.below(50)] {
                let request = Request::everything().batch_rows(1 + random.below(4));
                let parsed =
                    parse_with(&request, &mut BufReader::with_capacity(capacity, &bytes[..]));
                assert_eq!(parsed.all_except(""), expected, "buffer of {capacity} on\n{text}");
            }
        }
    }
}

#[test]
fn a_column_alone_has_the_same_values() {
    let text = logs()[4..7].concat() + ROWS;
    let whole = parse(&text);
    for &table in Table::ALL {
        for field in Request::everything().schema(table).fields() {
            let name = field.name();
            let alone =
                parse_with(&Request::default().columns(table, [name]), &mut text.as_bytes());
            assert_eq!(alone.show(table, name), whole.show(table, name), "{name}");
        }
    }
}

#[test]
fn a_failing_reader_keeps_the_rows_before_it() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("the disk is gone"))
        }
    }
    for text in [format!("{HEADINGS}{ROWS}"), log() + &preamble() + ROWS] {
        let mut input = BufReader::new(text.as_bytes().chain(Broken));
        let parsed = parse_with(&Request::everything(), &mut input);
        assert_eq!(parsed.show(Perf, CELLS), parse(&text).show(Perf, CELLS));
        assert_eq!(parsed.show(Problems, "severity code"), ["error unreadable_file"]);
    }
}

fn mutate(bytes: &mut Vec<u8>, random: &mut Random) {
    const WORDS: &[&str] = &[
        "\n",
        "\r",
        "\0",
        " ",
        "é",
        "\u{1f600}",
        "\x1b[",
        "#",
        "[",
        "]",
        "{",
        "\"",
        ":",
        ",",
        "-",
        "0",
        "nan",
        "inf",
        "1e308",
        "N/A",
        "999999999999999999",
        "9223372036854775807",
        "-9223372036854775808",
        "[1,1]<stdout>:",
        "]<stdout>:",
        ":1:1 [0] NCCL INFO ",
        ": Test failure a.cu:1",
        " pid ",
    ];
    let at = random.below(bytes.len() + 1);
    let span = at..bytes.len().min(at + random.below(200));
    let word = WORDS[random.below(WORDS.len())].bytes();
    match random.below(5) {
        0 => drop(bytes.drain(span)),
        1 => {
            let (copy, to) = (bytes[span].to_vec(), random.below(bytes.len() + 1));
            bytes.splice(to..to, copy);
        }
        2 => bytes.insert(at, random.below(256) as u8),
        3 => drop(bytes.splice(at..at, word)),
        _ => {
            let start = at + bytes[at..].iter().take_while(|b| !b.is_ascii_digit()).count();
            let end = start + bytes[start..].iter().take_while(|b| b.is_ascii_digit()).count();
            bytes.splice(start..end, word);
        }
    }
}

#[test]
fn damage_never_panics_or_orphans_a_row() {
    let request = Request::default()
        .columns(Files, ["kind"])
        .columns(Tests, ["test"])
        .columns(Perf, ["test"]);
    let (mut samples, mut random) = (samples(), Random(2));
    samples.push(preamble() + &prefixed(&log(), "[1,0]<stdout>:") + &log());
    for _ in 0..3000 {
        let mut bytes = samples[random.below(samples.len())].clone().into_bytes();
        (0..=random.below(12)).for_each(|_| mutate(&mut bytes, &mut random));
        let parsed = parse_with(&request, &mut &bytes[..]);
        let tests = parsed.show(Tests, "test");
        assert_eq!(parsed.rows(Files).len(), 1);
        assert!(parsed.show(Perf, "test").iter().all(|test| tests.contains(test)));
    }
}
