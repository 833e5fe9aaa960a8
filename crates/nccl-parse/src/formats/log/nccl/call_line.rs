//! The line with which NCCL logs a call. It is the commonest line of large logs, so it is read in
//! one pass, without splitting it into words:
//!
//! ```text
//! AllReduce: opCount 1e7 sendbuff PTR recvbuff PTR count 16 datatype 7 op 0 root 0 comm PTR [nranks=16]
//! ```

use nccl_analysis::Collective;

use crate::text::number::MOST_DIGITS;
use crate::text::words::split_first_word;

/// By NCCL's code: spelt as in `perf`, with their bytes.
const DTYPES: [(&str, i64); 12] = [
    ("int8", 1),
    ("uint8", 1),
    ("int32", 4),
    ("uint32", 4),
    ("int64", 8),
    ("uint64", 8),
    ("half", 2),
    ("float", 4),
    ("double", 8),
    ("bfloat16", 2),
    ("f8e4m3", 1),
    ("f8e5m2", 1),
];
/// By NCCL's code.
const REDOPS: [&str; 5] = ["sum", "prod", "max", "min", "avg"];

/// What the line of a call says.
#[derive(Clone, Copy)]
pub(super) struct CallLine {
    /// `None` for one that NCCL has added since.
    pub collective: Option<Collective>,
    pub op_count: u64,
    pub count: i64,
    /// The communicator's pointer.
    pub comm: u64,
    pub nranks: Option<i32>,
    /// Only RCCL prints it.
    pub rank: Option<i32>,
    root: i32,
    dtype_code: u8,
    redop_code: u8,
}

/// Tells it by its first word and the rest.
#[inline]
pub(super) fn is_call(word: &str, rest: &str) -> bool {
    word.ends_with(':') && rest.starts_with(" opCount ")
}

impl CallLine {
    #[inline]
    pub fn parse(text: &str) -> Option<Self> {
        let (word, rest) = split_first_word(text);
        let name = word.strip_suffix(':')?;
        let mut cursor = Cursor(rest.as_bytes());
        let op_count = cursor.number::<16>(" opCount ")?;
        // The next `o` is that of ` count`: no pointer holds one, and the buffers' names hold none.
        let count_start = memchr::memchr(b'o', cursor.0)?.checked_sub(" c".len())?;
        cursor.0 = &cursor.0[count_start..];
        let count = cursor.number::<10>(" count ")? as i64;
        let code = |number: u64| u8::try_from(number).unwrap_or(u8::MAX);
        let dtype_code = code(cursor.number::<10>(" datatype ")?);
        let redop_code = code(cursor.number::<10>(" op ")?);
        let root = cursor.number::<10>(" root ")?.try_into().ok()?;
        let comm = cursor.number::<16>(" comm 0x")?;
        // Only what follows a number shows that it is whole.
        if !cursor.0.starts_with(b" ") {
            return None;
        }
        let nranks = cursor.number::<10>(" [nranks=").filter(|_| cursor.0.starts_with(b"]"));
        // Despite its name, this is the rank in the communicator.
        let rank = memchr::memchr(b'g', cursor.0)
            .and_then(|start| Cursor(&cursor.0[start..]).number::<10>("globalrank "));
        Some(Self {
            collective: Collective::from_logged(name),
            op_count,
            count,
            comm,
            nranks: nranks.and_then(|number| number.try_into().ok()),
            rank: rank.and_then(|number| number.try_into().ok()),
            root,
            dtype_code,
            redop_code,
        })
    }

    #[inline]
    pub fn dtype(&self) -> Option<&'static str> {
        DTYPES.get(usize::from(self.dtype_code)).map(|&(name, _)| name)
    }

    /// The line has one even where nothing is reduced. There it is `None`.
    #[inline]
    pub fn redop(&self) -> Option<&'static str> {
        let reduces = self.collective.is_none_or(|collective| collective.reduces());
        REDOPS.get(usize::from(self.redop_code)).copied().filter(|_| reduces)
    }

    /// Likewise for the root or peer.
    #[inline]
    pub fn root(&self) -> Option<i64> {
        let has_root = self.collective.is_none_or(|collective| collective.has_root());
        has_root.then_some(self.root.into())
    }

    /// The bytes of `count` elements.
    pub fn bytes(&self) -> Option<i64> {
        let (_, element_bytes) = DTYPES.get(usize::from(self.dtype_code))?;
        self.count.checked_mul(*element_bytes)
    }

    /// The size as nccl-tests counts it.
    pub fn size(&self) -> Option<i64> {
        self.collective?.size_of_call(self.bytes()?, self.nranks.map(i64::from))
    }
}

/// The bytes that are still to be read.
struct Cursor<'a>(&'a [u8]);

/// Each byte's value as a digit. Looking it up has no branch, which the random digits of a pointer
/// would defeat.
static DIGITS: [u8; 256] = {
    let mut digits = [u8::MAX; 256];
    let mut byte = 0;
    while byte < 256 {
        if let Some(digit) = (byte as u8 as char).to_digit(16) {
            digits[byte] = digit as u8;
        }
        byte += 1;
    }
    digits
};

impl Cursor<'_> {
    /// Reads `key` and the number after it.
    #[inline(always)]
    fn number<const RADIX: u8>(&mut self, key: &str) -> Option<u64> {
        let text = self.0.strip_prefix(key.as_bytes())?;
        let mut value = 0_u64;
        let mut length = 0;
        while let Some(digit) = text.get(length).map(|&byte| DIGITS[usize::from(byte)])
            && digit < RADIX
        {
            value = value.wrapping_mul(RADIX.into()).wrapping_add(digit.into());
            length += 1;
        }
        self.0 = &text[length..];
        let most_digits = if RADIX == 16 { 16 } else { MOST_DIGITS };
        (1..=most_digits).contains(&length).then_some(value)
    }
}
