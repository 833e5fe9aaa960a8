//! An entry's inputs or outputs: their shapes, types and size.

use super::tree::{Tree, Value};
use crate::formats::torch;

#[derive(Clone, Copy)]
pub(super) struct Tensors<'t> {
    shapes: Value,
    dtypes: Value,
    /// Of all the tensors together. `None` if there are none.
    pub elements: Option<i64>,
    pub bytes: Option<i64>,
    /// The first tensor's type, as the tables spell it.
    first_dtype: Option<&'t str>,
    has_other_dtypes: bool,
}

impl<'t> Tensors<'t> {
    /// Looks at every value that spelling will, so that the tree's allowance covers that too.
    #[inline]
    pub fn read(tree: &'t Tree, shapes: Value, dtypes: Value) -> Self {
        let shape_list = tree.items(shapes);
        let dtype_list = tree.items(dtypes);
        let start = (!shape_list.is_empty()).then_some(0);
        let mut tensors = Self {
            shapes,
            dtypes,
            elements: start,
            bytes: start,
            first_dtype: None,
            has_other_dtypes: false,
        };
        for index in 0..shape_list.len().max(dtype_list.len()) {
            let elements = shape_list.get(index).and_then(|&shape| count_elements(tree, shape));
            let written = dtype_list.get(index).and_then(|&dtype| tree.text(dtype));
            let known = written.and_then(torch::dtype);
            let bytes = known.and_then(|dtype| elements?.checked_mul(dtype.bytes));
            tensors.elements = add(tensors.elements, elements);
            tensors.bytes = add(tensors.bytes, bytes);

            let name = known.map(|dtype| dtype.name).or(written);
            if index == 0 {
                tensors.first_dtype = name;
            } else if name != tensors.first_dtype {
                tensors.has_other_dtypes = true;
            }
        }
        tensors
    }

    /// Text like `[[4096, 16], []]`, made in `text`.
    pub fn spell_shapes<'s>(&self, tree: &Tree, text: &'s mut String) -> Option<&'s str> {
        let Value::List(_) = self.shapes else { return None };
        text.clear();
        text.push('[');
        for (index, &shape) in tree.items(self.shapes).iter().enumerate() {
            text.push_str(if index == 0 { "[" } else { ", [" });
            for (axis, &length) in tree.items(shape).iter().enumerate() {
                if axis > 0 {
                    text.push_str(", ");
                }
                text.push_str(itoa::Buffer::new().format(tree.integer(length)?));
            }
            text.push(']');
        }
        text.push(']');
        Some(text)
    }
}

/// The distinct types of the inputs and then the outputs. Several are joined in `text`.
pub(super) fn spell_dtypes<'s>(
    tree: &'s Tree,
    sides: [&Tensors<'s>; 2],
    text: &'s mut String,
) -> Option<&'s str> {
    /// More than PyTorch has.
    const MOST_DTYPES: usize = 64;
    let [inputs, outputs] = sides;
    let is_mixed = inputs.has_other_dtypes || outputs.has_other_dtypes;
    match (inputs.first_dtype, outputs.first_dtype) {
        (Some(input), Some(output)) if input != output => {}
        (input, output) if !is_mixed => return input.or(output),
        _ => {}
    }
    let mut names = Vec::new();
    let dtypes = sides.into_iter().flat_map(|side| tree.items(side.dtypes));
    for written in dtypes.filter_map(|&dtype| tree.text(dtype)) {
        let name = torch::dtype(written).map_or(written, |dtype| dtype.name);
        if names.len() < MOST_DTYPES && !names.contains(&name) {
            names.push(name);
        }
    }
    *text = names.join(",");
    Some(text)
}

fn count_elements(tree: &Tree, shape: Value) -> Option<i64> {
    let mut elements = matches!(shape, Value::List(_)).then_some(1_i64);
    for &length in tree.items(shape) {
        let length = tree.integer(length).filter(|&length| length >= 0);
        elements = elements.and_then(|elements| elements.checked_mul(length?));
    }
    elements
}

fn add(sum: Option<i64>, more: Option<i64>) -> Option<i64> {
    sum?.checked_add(more?)
}
