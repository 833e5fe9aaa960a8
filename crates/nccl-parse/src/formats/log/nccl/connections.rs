//! The line in which NCCL reports a connection, and its older forms:
//! `Channel 01/0 : 0[0] -> 8[0] [send] via NET/IB/0/GDRDMA`.

use super::comms::Comms;
use super::message::Message;
use crate::format::Output;
use crate::formats::log::source::row;
use crate::table::{ConnectionRow, Table};
use crate::text::number::{leading_unsigned, unsigned};

pub(super) fn read(message: &Message, comms: &Comms, output: &mut Output) {
    let Some((ends, via)) = message.text.split_once(" via ") else { return };
    if message.is_cut {
        return message.report_left_out(&mut output.problems);
    }
    if !output.sink.wants(Table::Connections) {
        return;
    }
    let mut words = ends.split_ascii_whitespace().skip(1);
    let numbers = words.next().unwrap_or_default();
    let (channel, index) = numbers.split_once('/').unwrap_or((numbers, ""));
    let mut ranks = words.clone().filter_map(leading_unsigned);
    let sender = ranks.next();
    let receiver = ranks.next();
    let direction = words
        .map(|word| word.trim_matches(['[', ']']))
        .find(|word| matches!(*word, "send" | "receive"));

    let via = via.split(" comm 0x").next().unwrap_or(via).trim_end();
    let mut parts = via.split('/');
    let transport =
        parts.next().map(|first| if first.contains("shared memory") { "SHM" } else { first });
    let is_network = matches!(transport, Some("NET" | "COLLNET" | "CollNet"));
    let network = parts.next().filter(|_| is_network);
    let net_dev = parts.next().filter(|_| is_network).and_then(leading_unsigned);
    output.sink.push(row!(ConnectionRow from message.source;
        comm: comms.meant_by(message).and_then(|comm| comm.number),
        channel: unsigned(channel),
        index: unsigned(index),
        sender,
        receiver,
        direction,
        transport,
        network,
        net_dev,
        gdr: is_network.then(|| via.contains("/GDRDMA")),
        via: Some(via),
    ));
}
