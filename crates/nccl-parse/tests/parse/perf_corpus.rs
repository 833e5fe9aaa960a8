//! Real nccl-tests and rccl-tests files, against figures that were recorded without this parser.

use std::path::Path;

use nccl_analysis::Collective;
use nccl_parse::Table::{Perf, Tests};

use crate::support::{corpus, files_below, parse, parse_clean, read};

fn text(path: &Path) -> String {
    String::from_utf8_lossy(&read(path)).into_owned()
}

#[test]
fn public_logs_give_the_manifests_counts_sums_and_collectives() {
    let Some(folder) = corpus("perf") else { return };
    let (mut counted, mut named, mut faults) = (0, 0, Vec::new());
    for entry in text(&folder.join("MANIFEST.tsv")).lines().skip(1) {
        let [path, .., traits, rows, sizes, times] = entry.split('\t').collect::<Vec<_>>()[..]
        else {
            panic!("a short line in the manifest: {entry}");
        };
        let Ok(rows) = rows.parse::<usize>() else { continue };
        counted += 1;
        let parsed = parse(read(&folder.join(path)));
        let perf = parsed.rows(Perf);
        let size: i64 = perf.iter().filter_map(|row| row["size_bytes"].int()).sum();
        let time: f64 = perf.iter().filter_map(|row| row["time_us"].float()).sum();
        if (perf.len(), size) != (rows, sizes.parse().unwrap())
            || (time - times.parse::<f64>().unwrap()).abs() > 0.006
        {
            let found = format!("{} {size} {time}", perf.len());
            faults.push(format!("{path}: expected {rows} {sizes} {times}, found {found}"));
        }
        let flawed =
            ["independent copies", "abridged", "partial-row"].iter().any(|t| traits.contains(t));
        if flawed == parsed.problems().is_empty() {
            faults.push(format!("{path}: problems {:?} for \"{traits}\"", parsed.problems()));
        }
        let first = traits
            .trim_start_matches("rccl-tests JSON Lines;")
            .split([';', '('])
            .next()
            .unwrap()
            .trim();
        // The manifest also draws on file names and commands. From rows alone, gather is like scatter,
        // and on one rank all_reduce is like reduce_scatter.
        let unnamed = !traits.contains("names collective") && !traits.contains("JSON");
        let expected = match Collective::from_name(first) {
            _ if traits.contains("indistinguishable") => "null",
            Some(Collective::Gather) if unnamed => "null",
            Some(Collective::AllReduce) if unnamed && traits.contains("busbw all 0") => "null",
            Some(collective) => collective.name(),
            None => continue,
        };
        named += usize::from(rows > 0);
        if let Some(found) = parsed.show(Perf, "collective").iter().find(|c| *c != expected) {
            faults.push(format!("{path}: expected {expected}, found {found}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    println!("{counted} files with counts, {named} of them with a collective");
    assert!(counted > 600 && named > 40);
}

#[test]
fn a_fleet_gives_every_launch_with_its_hosts() {
    let Some(folder) = corpus("perf/xxrjun__nccl-tests-cluster/fleet-cluster00/logs") else {
        return;
    };
    let (mut tests, mut not_passed) = (0, 0);
    for path in files_below(&folder) {
        for test in parse(read(&path)).rows(Tests) {
            tests += 1;
            not_passed += usize::from(test["status"].text() != Some("passed"));
            let hosts = test.show("hosts");
            assert_eq!(hosts.matches("cnode").count(), 2, "{}: {hosts}", path.display());
        }
    }
    assert_eq!((tests, not_passed), (810, 34));
}

#[test]
fn captured_runs_are_read_whole() {
    let Some(captured) = corpus("captured") else { return };
    let (mut folder, mut read_files) = (None, 0);
    for line in text(&captured.join("README.md")).lines() {
        if line.starts_with('#') {
            folder = line.split('`').nth(1).filter(|name| name.starts_with("nccl_tests_"));
        }
        let cells: Vec<_> = line.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect();
        let (Some(folder), [_, name, ranks, env, command, exit, _]) = (folder, &cells[..]) else {
            continue;
        };
        let Some((collective, _)) = command.split_once("_perf ") else { continue };
        for extension in ["txt", "json"].into_iter().take(1 + usize::from(command.contains("-J"))) {
            let path = captured.join(folder).join(name).with_extension(extension);
            println!("{}", path.display());
            read_files += 1;
            let parsed = parse_clean(read(&path));
            // A segmentation fault left only the launcher's report.
            if *exit == "11" {
                assert_eq!(parsed.kind, Some("nccl_log"));
                assert_eq!(parsed.show(nccl_parse::Table::Exits, "event"), ["failed"]);
                continue;
            }
            // Unnamed and unchecked on two ranks, all_reduce looks like sendrecv.
            let ambiguous = folder.contains("2.13") && command.contains("-c 0");
            let collective = if ambiguous { "null" } else { collective };
            let status = if *exit == "0" { "passed" } else { "failed" };
            let (nranks, world_size) = match *exit {
                "5" => ("null", "null"),
                _ if env.contains("SPLIT_MASK=0x1") => ("2", *ranks),
                _ => (*ranks, *ranks),
            };
            assert_eq!(
                parsed.show(Tests, "collective status nranks world_size"),
                [format!("{collective} {status} {nranks} {world_size}")]
            );
            let rows = if matches!(*exit, "3" | "5") { 0 } else { rows_of(command, folder) };
            assert_eq!(parsed.rows(Perf).len(), rows);
        }
    }
    let results = files_below(&captured).into_iter().filter(|path| {
        path.parent().is_some_and(|folder| folder.to_string_lossy().contains("nccl_tests_"))
            && path.extension().is_some_and(|extension| extension != "stderr")
    });
    assert_eq!(read_files, results.count());
}

/// How many rows a command line asks for.
fn rows_of(command: &str, folder: &str) -> usize {
    let option = |flag: &str| command.split(' ').skip_while(|word| *word != flag).nth(1);
    let number = |flag: &str| {
        let value = option(flag)?;
        let unit = ['K', 'M', 'G'].iter().position(|&unit| value.ends_with(unit));
        let digits: usize = value.trim_end_matches(char::is_alphabetic).parse().ok()?;
        Some(digits << unit.map_or(0, |unit| 10 * (unit + 1)))
    };
    let [first, last, factor] = ["-b", "-e", "-f"].map(|flag| number(flag).expect("a sweep"));
    let sizes = 1 + (last / first).ilog(factor);
    let types = if folder.contains("2.19") { 12 } else { 10 };
    let types_and_ops = option("-d").map_or(1, |_| types * 6);
    let roots = option("-r").map_or(1, |_| 2);
    sizes as usize * types_and_ops * roots * number("-N").unwrap_or(1)
}
