//! Takes off what other programs and people put around results, for all formats at once.
//!
//! A *wrapper* quotes every line: a notebook, a container's log, or a log service's export. A *paste*
//! is text that holds a document of XML or JSON. A file's start alone tells whether it is either.

mod codes;
mod container;
mod csv_export;
mod export;
mod json_export;
mod notebook;
mod paste;
mod printout;

use std::io::{Cursor, Read};

use crate::format::Output;
use crate::input::{CHUNK_BYTES, Input};
use crate::problem::{Problems, UNREADABLE_FILE};
use crate::text::decode::to_text;
use crate::text::source_code;
use codes::UNREAD_DOCUMENT;
use container::ContainerLog;
use paste::Content;

/// Reads bare content, in whatever format it is.
type ReadFormats = fn(&mut Input, &mut Output);

enum Wrapper {
    /// A line for each entry, oldest first, so it can be read as a stream.
    Container(container::Style),
    Notebook,
    JsonExport,
    CsvExport(csv_export::Header),
}

impl Wrapper {
    fn of(input: &mut Input) -> Option<Self> {
        if container::has_cri_line(input.head()) {
            return Some(Self::Container(container::Style::Cri));
        }
        let Some(start) = json_export::first_opening(input.head()) else {
            return csv_export::header(input.peek(CHUNK_BYTES)).map(Self::CsvExport);
        };
        let sample = to_text(&input.peek(CHUNK_BYTES)[start..]);
        if notebook::is_notebook(&sample) {
            return Some(Self::Notebook);
        }
        if !json_export::is_export(&sample) {
            return None;
        }
        Some(container::json_style(&sample).map_or(Self::JsonExport, Self::Container))
    }

    /// The text that was printed.
    fn open<'a>(
        self,
        input: &'a mut Input,
        problems: &'a mut Problems,
    ) -> Box<dyn Read + Send + 'a> {
        let text = match self {
            Self::Container(style) => return Box::new(ContainerLog::new(input, style, problems)),
            Self::Notebook => notebook::read(input, problems),
            Self::JsonExport => json_export::read(input, problems),
            Self::CsvExport(header) => csv_export::read(input, header, problems),
        };
        Box::new(Cursor::new(text))
    }
}

/// Gives `read_formats` what the input holds.
pub(crate) fn read(input: &mut Input, output: &mut Output, read_formats: ReadFormats) {
    let Some(wrapper) = Wrapper::of(input) else { return read_paste(input, output, read_formats) };
    let mut problems = Problems::default();
    let mut text = wrapper.open(input, &mut problems);
    read_paste(&mut Input::new(&mut text), output, read_formats);
    drop(text);
    // Damage is no problem in a file that holds nothing of ours, unless it may hide something.
    if output.kind.is_some() || problems.has(UNREADABLE_FILE) {
        output.problems.merge(problems);
    }
}

/// The kinds of text whose rows a document of JSON would repeat, or whose numbers it would use again.
/// A file of JSON passes for a paste when its first line is damaged.
const KINDS_LIKE_JSON: [&str; 6] = [
    "nccl_tests",
    "nccl_tests_json",
    "rccl_tests_csv",
    "rccl_tests_json",
    "flight_recorder",
    "torch_profiler",
];

/// Reads the text, and then the documents in it.
fn read_paste(input: &mut Input, output: &mut Output, read_formats: ReadFormats) {
    let documents = if source_code::only_quotes(output.sink.file()) {
        Vec::new()
    } else {
        paste::documents(input)
    };
    read_formats(input, output);
    let kind_of_text = output.kind.map(|kind| kind.name());
    // What looked like text was a comment of the document's own.
    if matches!(kind_of_text, Some("topology_xml" | "graph_xml")) {
        return;
    }
    // Rows are told apart by their file, so a file can have only one of each content.
    let mut contents = Vec::new();
    if output.has_benchmarks || kind_of_text.is_some_and(|kind| KINDS_LIKE_JSON.contains(&kind)) {
        contents.push(Content::Json);
    }
    for document in documents {
        if contents.contains(&document.content) {
            output.problems.add(UNREAD_DOCUMENT, Some(document.line), || {
                "this file already gave results of this kind; save the document by itself"
                    .to_owned()
            });
            continue;
        }
        contents.push(document.content);
        let earlier_kind = output.kind.take();
        read_formats(&mut Input::new(&mut document.text.as_slice()), output);
        output.kind = earlier_kind.or(output.kind);
    }
}

/// The topologies that are wrapped or pasted in `text`.
pub(crate) fn topologies(text: &str) -> Vec<String> {
    let mut bytes = text.as_bytes();
    let mut input = Input::new(&mut bytes);
    let documents = match Wrapper::of(&mut input) {
        Some(wrapper) => {
            let mut problems = Problems::default();
            let printed = wrapper.open(&mut input, &mut problems);
            // Makes a paste even of output that is nothing but the document.
            paste::documents(&mut Input::new(&mut b"$\n".chain(printed)))
        }
        None => paste::documents(&mut input),
    };
    let topologies = documents.iter().filter(|document| document.content == Content::Topology);
    topologies.map(|document| to_text(&document.text).into_owned()).collect()
}
