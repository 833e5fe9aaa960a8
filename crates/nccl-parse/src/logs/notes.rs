//! The lines that each give one row: banners, settings and connections.

use super::comms::Comms;
use super::processes::Process;
use super::{Message, Source, row};
use crate::format::{Kind, Output};
use crate::problem::{Code, quote};
use crate::secrets;
use crate::table::{BannerRow, ConnectionRow, SettingRow, Table};
use crate::text::debug::banner_version;
use crate::text::number::{split_digits, unsigned};

pub(super) fn banner(
    text: &str,
    source: Source,
    mut process: Option<&mut Process>,
    output: &mut Output,
) {
    let Some(version) = banner_version(text) else { return };
    output.kind.get_or_insert(Kind::NcclLog);
    if let Some(process) = &mut process {
        let mut numbers = version.split('.').filter_map(unsigned);
        process.version = numbers.next().zip(numbers.next());
    }
    let (host, pid) = process.map(|process| (&*process.host, process.pid)).unzip();
    let full_version = text.find(version).map(|at| secrets::mask(text[at..].trim_end()));
    output.sink.push(row!(BannerRow from Source { host, pid: pid.flatten(), ..source };
        library: text.get(..4),
        nccl_version: Some(version),
        full_version: full_version.as_deref(),
    ));
}

/// Reads `NAME set by environment to VALUE`.
pub(super) fn setting(message: Message, name: &str, rest: &str, output: &mut Output) {
    let Some((_, value)) = rest.split_once(" to").filter(|_| !message.cut) else {
        return cut(message, output);
    };
    if !output.sink.wants(Table::Settings) {
        return;
    }
    let value = value.trim();
    // NCCL ends the line with a full stop after a number, but not after a text.
    let number =
        value.strip_suffix('.').filter(|number| unsigned(number.trim_start_matches('-')).is_some());
    let value = secrets::mask_value(name, number.unwrap_or(value));
    output
        .sink
        .push(row!(SettingRow from message.source; setting: Some(name), value: Some(&value)));
}

/// Reads `Channel 01/0 : 0[0] -> 8[0] [send] via NET/IB/0/GDRDMA` and its older forms.
pub(super) fn connection(message: Message, comms: &Comms, output: &mut Output) {
    let Some((ends, via)) = message.text.split_once(" via ") else { return };
    if message.cut {
        return cut(message, output);
    } else if !output.sink.wants(Table::Connections) {
        return;
    }
    let mut words = ends.split_ascii_whitespace().skip(1);
    let (channel, index) =
        words.next().map(|word| word.split_once('/').unwrap_or((word, ""))).unzip();
    let mut ranks = words.clone().filter_map(|word| unsigned(split_digits(word).0));
    let (sender, receiver) = (ranks.next(), ranks.next());
    let direction = words.find_map(|word| {
        ["send", "receive"].into_iter().find(|way| word.trim_matches(['[', ']']) == *way)
    });
    let via = via.split(" comm 0x").next().unwrap_or(via).trim_end();
    let mut parts = via.split('/');
    let transport =
        parts.next().map(|first| if first.contains("shared memory") { "SHM" } else { first });
    let net = matches!(transport, Some("NET" | "COLLNET" | "CollNet"));
    output.sink.push(row!(ConnectionRow from message.source;
        comm: comms.current(&message).and_then(|comm| comm.number),
        channel: channel.and_then(unsigned),
        index: index.and_then(unsigned),
        sender,
        receiver,
        direction,
        transport,
        network: parts.next().filter(|_| net),
        net_dev: parts.next().filter(|_| net).and_then(|dev| unsigned(split_digits(dev).0)),
        gdr: net.then(|| via.contains("/GDRDMA")),
        via: Some(via),
    ));
}

fn cut(message: Message, output: &mut Output) {
    output.problems.add(Code::CutLogLine, Some(message.source.line), || {
        format!("left out a line whose end may be missing: {}", quote(message.text))
    });
}
