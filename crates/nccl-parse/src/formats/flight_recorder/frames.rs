//! Finds where the application made a call, in a stack that begins inside PyTorch.

use super::key::Key;
use super::tree::{Tree, Value};

/// PyTorch's own folders, which tell a checkout of it from a user's folder named `torch`.
const TORCH_FOLDERS: [&str; 8] =
    ["_", "amp/", "autograd/", "cuda/", "distributed/", "nn/", "optim/", "utils/"];
/// With `TORCH_NCCL_TRACE_CPP_STACK`, native frames lie among Python's. `??` is one without a source.
const NATIVE_ENDINGS: [&str; 8] = ["??", ".c", ".cc", ".cpp", ".cu", ".h", ".hpp", ".so"];

#[derive(Clone, Copy)]
pub(super) struct Frame<'t> {
    file: &'t str,
    line: Option<i64>,
    function: Option<&'t str>,
}

impl Frame<'_> {
    /// Text like `/job/train.py:119 in ring_step`, made in `text`.
    pub fn spell<'s>(&self, text: &'s mut String) -> &'s str {
        text.clear();
        text.push_str(self.file);
        if let Some(line) = self.line {
            text.push(':');
            text.push_str(itoa::Buffer::new().format(line));
        }
        if let Some(function) = self.function {
            text.push_str(" in ");
            text.push_str(function);
        }
        text
    }
}

pub(super) struct FrameFinder<'t> {
    tree: &'t Tree<'t>,
    /// By a text's number: whether it names a file of the application, once that has been asked.
    verdicts: Vec<Option<bool>>,
}

impl<'t> FrameFinder<'t> {
    pub fn new(tree: &'t Tree) -> Self {
        Self { tree, verdicts: vec![None; tree.text_count()] }
    }

    /// The innermost frame that is the application's.
    pub fn find(&mut self, frames: Value) -> Option<Frame<'t>> {
        let tree = self.tree;
        for &frame in tree.items(frames) {
            let pairs = tree.pairs(frame);
            let field = |wanted| {
                let pair = pairs.iter().find(|&&[key, _]| tree.key(key) == Some(wanted));
                pair.map_or(Value::Null, |&[_, value]| value)
            };
            let file = field(Key::Filename);
            let Value::Text(number) = file else { continue };
            let judge = || tree.text(file).is_some_and(is_application_file);
            if *self.verdicts[number].get_or_insert_with(judge) {
                return Some(Frame {
                    file: tree.text(file)?,
                    line: tree.integer(field(Key::Line)),
                    function: tree.text(field(Key::Name)),
                });
            }
        }
        None
    }
}

fn is_application_file(path: &str) -> bool {
    let is_torch = path.rsplit_once("torch/").is_some_and(|(above, below)| {
        let is_whole_name = above.is_empty() || above.ends_with('/');
        let has_torch_folder = TORCH_FOLDERS.iter().any(|folder| below.starts_with(folder));
        above.ends_with("-packages/") || (is_whole_name && has_torch_folder)
    });
    let is_native = path.is_empty() || NATIVE_ENDINGS.iter().any(|ending| path.ends_with(ending));
    // PyTorch ends a batch in a context manager, which puts this file between its own.
    let is_plumbing = path.ends_with("/contextlib.py");
    !is_torch && !is_native && !is_plumbing
}
