//! The tables that other tools print into a log: benchmarks', and the matrix of `nvidia-smi`.

use super::source::NCCL_LOG;
use crate::format::{Claim, Output};
use crate::formats::benchmarks::BenchmarkReader;
use crate::formats::smi_matrix::MatrixReader;
use crate::text::piece::Piece;
use crate::text::source_code;

pub(super) struct ToolReaders {
    benchmarks: BenchmarkReader,
    matrices: MatrixReader,
    /// A table in a program's source is an example. One in Markdown may be a pasted result.
    is_source_code: bool,
}

impl ToolReaders {
    pub fn for_file(path: &str) -> Self {
        Self {
            benchmarks: BenchmarkReader::default(),
            matrices: MatrixReader::default(),
            is_source_code: source_code::is_program(path),
        }
    }

    pub fn read(&mut self, piece: Piece, whole_line: &str, output: &mut Output) -> Claim {
        // Inspector's records come by the million.
        if self.is_source_code || piece.text.starts_with('{') {
            return Claim::Declined;
        }
        if self.matrices.read(piece, whole_line, output) == Claim::Taken {
            return Claim::Taken;
        }
        self.benchmarks.read(piece, whole_line, output)
    }

    /// Comes after the other readers' ends, since their kinds of file count for more.
    ///
    /// `free_test` is the first number that no launch of nccl-tests has taken.
    pub fn finish(self, free_test: i64, output: &mut Output) {
        if output.kind.is_none_or(|kind| kind == NCCL_LOG) {
            output.kind = self.benchmarks.kind().or(output.kind);
        }
        self.benchmarks.finish(free_test, output);
        self.matrices.finish(output);
    }
}
