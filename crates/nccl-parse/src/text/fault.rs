//! The place where a document, such as JSON or XML, broke off. What comes before it is still good.

pub(crate) struct Fault {
    /// Counted from 1.
    pub line: i64,
    pub reason: String,
}
