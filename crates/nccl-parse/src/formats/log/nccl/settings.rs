//! The line in which NCCL reports a setting: `NAME set by environment to VALUE`.

use super::message::Message;
use crate::format::Output;
use crate::formats::log::source::row;
use crate::secrets;
use crate::table::{SettingRow, Table};
use crate::text::number::unsigned;
use crate::text::words::split_first_word;

/// Tells the line by what follows its first word.
#[inline]
pub(super) fn is_setting(rest: &str) -> bool {
    rest.starts_with(" set by env")
}

pub(super) fn read(message: &Message, output: &mut Output) {
    let (name, rest) = split_first_word(message.text);
    let value = match rest.split_once(" to") {
        Some((_, value)) if !message.is_cut => value.trim(),
        _ => return message.report_left_out(&mut output.problems),
    };
    if !output.sink.wants(Table::Settings) {
        return;
    }
    // NCCL ends the line with a full stop after a number, but not after a text.
    let number =
        value.strip_suffix('.').filter(|number| unsigned(number.trim_start_matches('-')).is_some());
    let value = secrets::mask_value(name, number.unwrap_or(value));
    output.sink.push(row!(SettingRow from message.source;
        setting: Some(name),
        value: Some(&value),
    ));
}
