//! `npkit_event.h`, and the names of producers and of a dump's files.
#![no_main]

use nccl_fuzz::{tables_of, text_target};
use nccl_parse::{Dump, NpkitEvents, Origin, Request, Table};

/// The ids of a small buffer: a sync, and two spans within a third.
const IDS: [u8; 8] = [0x34, 0x33, 1, 3, 4, 5, 6, 2];

fn buffer() -> Vec<u8> {
    let first_stamp = 1_800_000_000_000_000_000_u128;
    let record = |(id, stamp): (u8, u128)| ((stamp << 64) | u128::from(id)).to_le_bytes();
    IDS.into_iter().zip(first_stamp..).flat_map(record).collect()
}

text_target!(|text: &str| {
    let first_line = text.lines().next().unwrap_or_default();
    let events = NpkitEvents::of_header(text).or_else(|| NpkitEvents::of_producer(first_line));
    let request = Request::default().table(Table::NpkitEvents).npkit_events(events);
    let buffer = buffer();
    let size = buffer.len() as u64;
    let mut files = vec![("gpu_events_rank_0_buf_0", size)];
    files.extend(Dump::holds(first_line).then_some((first_line, 0)));
    let dump = Dump { files, read: &|_, _| Ok(buffer.clone()) };
    let tables = tables_of(&request, |parser| {
        parser.parse_dump(Origin::named("dump"), &dump);
    });
    // A header names records, and neither adds nor drops any.
    assert_eq!(tables[&Table::NpkitEvents][0].num_rows(), IDS.len());
});
