//! The tables that other tools print into a log: benchmarks', and the matrix of `nvidia-smi`.

use std::path::Path;

use super::source::NCCL_LOG;
use crate::format::{Claim, Output};
use crate::formats::benchmarks::BenchmarkReader;
use crate::formats::nccl_tests::TextReader;
use crate::formats::smi_matrix::MatrixReader;
use crate::text::piece::Piece;

/// A table in a program's source is an example. One in Markdown may be a pasted result.
const SOURCE_EXTENSIONS: [&str; 12] =
    ["py", "pyi", "rs", "c", "cc", "cpp", "cu", "h", "go", "js", "ts", "sh"];

pub(super) struct ToolReaders {
    benchmarks: BenchmarkReader,
    matrices: MatrixReader,
    is_source_code: bool,
    /// The first number that no launch of nccl-tests has taken.
    free_test: i64,
    tests_revision: u64,
}

impl ToolReaders {
    pub fn for_file(path: &str) -> Self {
        let extension = Path::new(path).extension().and_then(|extension| extension.to_str());
        Self {
            benchmarks: BenchmarkReader::default(),
            matrices: MatrixReader::default(),
            is_source_code: extension.is_some_and(|name| SOURCE_EXTENSIONS.contains(&name)),
            free_test: 0,
            tests_revision: 0,
        }
    }

    /// Keeps up with the launches of nccl-tests, after their reader has seen the piece.
    #[inline]
    pub fn follow(&mut self, tests: &TextReader, piece: Piece) {
        if tests.revision() != self.tests_revision {
            self.tests_revision = tests.revision();
            // A launch that is already over was counted before, unless the file opens with its end.
            let test = tests.test_of(piece.stream, None).unwrap_or(0);
            self.free_test = self.free_test.max(test + 1);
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
    pub fn finish(self, output: &mut Output) {
        if output.kind.is_none_or(|kind| kind == NCCL_LOG) {
            output.kind = self.benchmarks.kind().or(output.kind);
        }
        self.benchmarks.finish(self.free_test, output);
        self.matrices.finish(output);
    }
}
