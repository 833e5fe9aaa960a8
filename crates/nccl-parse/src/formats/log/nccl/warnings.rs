//! NCCL's `WARN` and `ATTN` records, which go to `warnings` whatever they say.

use super::comms::Comms;
use super::message::Message;
use crate::format::Output;
use crate::formats::log::source::row;
use crate::secrets::mask;
use crate::table::{Table, WarningRow};

pub(super) fn read(message: &Message, comms: &Comms, output: &mut Output) {
    if !output.sink.wants(Table::Warnings) {
        return;
    }
    // Such as `init.cc:1234`.
    let is_place = |word: &&str| word.contains(':') && word.contains('.');
    let text = mask(message.text);
    output.sink.push(row!(WarningRow from message.source;
        origin: Some("nccl"),
        rank: comms.rank_of(message.process, message.record.device()),
        local_time: message.local_time(),
        place: message.record.head.split(' ').rfind(is_place),
        repeats: message.repeats,
        message: Some(&text),
    ));
}
