//! The matrix of `nvidia-smi topo -m`, which goes to `paths`.
//!
//! It lies among other output, so the log's driver offers it lines. All rows of a matrix get the
//! line of its headings, which tells the matrices of one file apart.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::format::{Claim, Kind, Output};
use crate::problem::Code;
use crate::table::PathRow;
use crate::text::number::unsigned;
use crate::text::pattern::{first_group, pattern};
use crate::text::piece::{Ending, Piece};
use crate::text::prefix::Stream;

const NVIDIA_SMI_TOPO: Kind = Kind::new("nvidia_smi_topo");
const INCOMPLETE_MATRIX: Code = Code::warning("incomplete_matrix");

const MOST_DEVICES: usize = 256;
/// What is left of the headings' underlining where a paste has dropped the escape character.
const UNDERLINE: &str = "[4m";
const UNDERLINE_END: &str = "[0m";

static PROMPT_HOST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"@([A-Za-z0-9][A-Za-z0-9_.-]*)[: \]][^@]*nvidia-smi topo"));
/// As pdsh and clush write it.
static PREFIX_HOST: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([A-Za-z][A-Za-z0-9_.-]*):\s"));

/// The reader of one file.
#[derive(Default)]
pub(super) struct MatrixReader {
    /// Each writer's matrix that still lacks rows.
    open: HashMap<Stream, Matrix>,
    /// The host in the prompt above the coming matrix.
    prompt_host: Option<String>,
    has_rows: bool,
}

struct Matrix {
    line: i64,
    host: Option<String>,
    devices: Vec<String>,
    /// The index of the first device whose row may still come.
    next_device: usize,
    rows: usize,
}

impl MatrixReader {
    /// Reads a piece if it is part of a matrix. `whole_line` is the line with its prefixes.
    pub fn read(&mut self, piece: Piece, whole_line: &str, output: &mut Output) -> Claim {
        let text = piece.text.trim_ascii_end();
        if text.ends_with(" -m") || text.ends_with(" --matrix") {
            // `ssh` runs the command on another host than the prompt's.
            let host = first_group(&PROMPT_HOST, text).filter(|_| !text.contains("ssh "));
            self.prompt_host = host.map(str::to_owned);
        }
        if let Some(devices) = devices_in_headings(text) {
            let prefix_host = first_group(&PREFIX_HOST, whole_line).map(str::to_owned);
            let host = prefix_host.or(self.prompt_host.take());
            let matrix = Matrix { line: piece.line, host, devices, next_device: 0, rows: 0 };
            if let Some(earlier) = self.open.insert(piece.stream, matrix) {
                earlier.close(output);
            }
            return Claim::Taken;
        }
        if self.open.is_empty() {
            return Claim::Declined;
        }
        let Some(matrix) = self.open.get_mut(&piece.stream) else { return Claim::Declined };
        if matrix.read_row(piece, output) == Claim::Declined {
            return Claim::Declined;
        }
        self.has_rows = true;
        if matrix.rows == matrix.devices.len() {
            self.open.remove(&piece.stream);
        }
        Claim::Taken
    }

    pub fn finish(self, output: &mut Output) {
        let mut matrices: Vec<Matrix> = self.open.into_values().collect();
        matrices.sort_by_key(|matrix| matrix.line);
        for matrix in matrices {
            matrix.close(output);
        }
        if self.has_rows {
            output.kind.get_or_insert(NVIDIA_SMI_TOPO);
        }
    }
}

impl Matrix {
    fn read_row(&mut self, piece: Piece, output: &mut Output) -> Claim {
        let mut words = piece.text.split_whitespace();
        let Some(source) = words.next() else { return Claim::Declined };
        let position = self.devices.iter().position(|device| device == source);
        let Some(index) = position.filter(|&index| index >= self.next_device) else {
            return Claim::Declined;
        };
        let cells: Vec<&str> =
            words.by_ref().take(self.devices.len()).take_while(|word| is_cell(word)).collect();
        if cells.len() < self.devices.len() || cells[index] != "X" {
            return Claim::Declined;
        }
        // `NV1` may be the start of `NV12`.
        let ends_with_count = cells.last().is_some_and(|cell| cell.starts_with("NV"));
        if piece.ending == Ending::Cut && ends_with_count && words.next().is_none() {
            return Claim::Declined;
        }
        for (target, cell) in self.devices.iter().zip(cells) {
            output.sink.push(PathRow {
                line: Some(self.line),
                host: self.host.as_deref(),
                source: Some(source),
                target: Some(target),
                path_type: Some(if cell == "X" { "LOC" } else { cell }),
                ..PathRow::default()
            });
        }
        self.next_device = index + 1;
        self.rows += 1;
        Claim::Taken
    }

    /// Headings without any row are no fault: `nvidia-smi topo -p2p` has the same.
    fn close(self, output: &mut Output) {
        if self.rows > 0 {
            output.problems.add(INCOMPLETE_MATRIX, Some(self.line), || {
                let devices = self.devices.len();
                format!("nvidia-smi's matrix has whole rows for {} of {devices} devices", self.rows)
            });
        }
    }
}

/// The devices that the text names, if it is a matrix's headings.
fn devices_in_headings(text: &str) -> Option<Vec<String>> {
    let text = text.strip_prefix(UNDERLINE).unwrap_or(text);
    if !text.starts_with("GPU0") {
        return None;
    }
    let words = text.trim_end_matches(UNDERLINE_END).split_whitespace();
    // The columns after the devices' are `CPU Affinity`, `NUMA Affinity` and `GPU NUMA ID`.
    let names = words.take_while(|word| !matches!(*word, "CPU" | "NUMA" | "GPU"));
    let devices: Vec<String> = names.take(MOST_DEVICES + 1).map(str::to_owned).collect();
    let is_device = |name: &String| name.len() <= 64 && !is_cell(name);
    let are_headings = devices.first()? == "GPU0"
        && devices.len() <= MOST_DEVICES
        && devices.iter().all(is_device);
    are_headings.then_some(devices)
}

fn is_cell(word: &str) -> bool {
    matches!(word, "X" | "PIX" | "PXB" | "PHB" | "NODE" | "SYS" | "SOC" | "C2C")
        || word.strip_prefix("NV").and_then(unsigned).is_some()
}
