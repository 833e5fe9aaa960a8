//! NCCL's operations, and the line with which it logs a call of one.

/// Spelt as in `perf`, with their bytes.
pub(super) const DTYPES: [(&str, i64); 12] = [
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
pub(super) const REDOPS: [&str; 5] = ["sum", "prod", "max", "min", "avg"];

pub(crate) struct Operation {
    logged: &'static str,
    pub name: &'static str,
    pub reduces: bool,
    pub rooted: bool,
    /// Its count is one rank's share.
    shared_out: bool,
}

impl Operation {
    pub fn named(logged: &str) -> Option<&'static Self> {
        const fn of(
            logged: &'static str,
            name: &'static str,
            [reduces, rooted, shared_out]: [bool; 3],
        ) -> Operation {
            Operation { logged, name, reduces, rooted, shared_out }
        }
        static ALL: [Operation; 12] = [
            of("AllReduce", "all_reduce", [true, false, false]),
            of("AllGather", "all_gather", [false, false, true]),
            of("ReduceScatter", "reduce_scatter", [true, false, true]),
            of("Send", "send", [false, true, false]),
            of("Recv", "recv", [false, true, false]),
            of("Broadcast", "broadcast", [false, true, false]),
            of("Reduce", "reduce", [true, true, false]),
            of("AllToAll", "alltoall", [false, false, true]),
            of("AllToAllPivot", "alltoall", [false, false, true]),
            of("AllToAllv", "alltoallv", [false, false, false]),
            of("Gather", "gather", [false, true, true]),
            of("Scatter", "scatter", [false, true, true]),
        ];
        let exact = ALL.iter().find(|known| known.logged == logged);
        exact.or_else(|| ALL.iter().find(|known| known.logged.eq_ignore_ascii_case(logged)))
    }

    /// The size as nccl-tests counts it, from the bytes that the call names.
    pub fn size(&self, bytes: i64, nranks: Option<i64>) -> Option<i64> {
        if self.shared_out { bytes.checked_mul(nranks?) } else { Some(bytes) }
    }
}

/// What the line of a call says.
#[derive(Clone, Copy)]
pub(crate) struct Logged {
    /// `None` for one that NCCL has added since.
    pub operation: Option<&'static Operation>,
    pub op_count: u64,
    pub count: i64,
    pub comm: u64,
    pub root: i32,
    pub nranks: Option<i32>,
    /// Only RCCL prints it.
    pub rank: Option<i32>,
    pub datatype: u8,
    pub op: u8,
}

impl Logged {
    /// Reads `AllReduce: opCount 1e7 sendbuff PTR recvbuff PTR count 16 datatype 7 op 0 root 0 comm PTR [nranks=16]`.
    #[inline]
    pub fn parse(text: &str) -> Option<Self> {
        let (word, rest) = text.split_at(text.bytes().position(|byte| byte == b' ')?);
        let (name, mut cursor) = (word.strip_suffix(':')?, Cursor(rest.as_bytes()));
        let op_count = cursor.number::<16>(" opCount ")?;
        // No pointer holds an `o`, and the buffers' names hold none either.
        cursor.0 = &cursor.0[memchr::memchr(b'o', cursor.0)?.checked_sub(2)?..];
        let count = cursor.number::<10>(" count ")? as i64;
        let code = |number: u64| u8::try_from(number).unwrap_or(u8::MAX);
        let (datatype, op) =
            (code(cursor.number::<10>(" datatype ")?), code(cursor.number::<10>(" op ")?));
        let root = cursor.number::<10>(" root ")?.try_into().ok()?;
        let comm = cursor.number::<16>(" comm 0x")?;
        cursor.0.starts_with(b" ").then_some(())?;
        let nranks = cursor.number::<10>(" [nranks=").filter(|_| cursor.0.starts_with(b"]"));
        let nranks = nranks.and_then(|number| number.try_into().ok());
        // Despite its name, this is the rank in the communicator.
        let rank = memchr::memchr(b'g', cursor.0)
            .and_then(|at| Cursor(&cursor.0[at..]).number::<10>("globalrank ")?.try_into().ok());
        Some(Self {
            operation: Operation::named(name),
            op_count,
            count,
            comm,
            root,
            nranks,
            rank,
            datatype,
            op,
        })
    }

    pub fn bytes(&self) -> Option<i64> {
        self.count.checked_mul(DTYPES.get(usize::from(self.datatype))?.1)
    }

    pub fn size(&self) -> Option<i64> {
        self.operation?.size(self.bytes()?, self.nranks.map(i64::from))
    }
}

/// A cursor over the bytes of the commonest line of large logs.
struct Cursor<'a>(&'a [u8]);

/// Looking a digit up has no branch, which the random digits of a pointer would defeat.
static DIGITS: [u8; 256] = {
    let (mut digits, mut byte) = ([u8::MAX; 256], 0);
    while byte < 256 {
        if let Some(digit) = (byte as u8 as char).to_digit(16) {
            digits[byte] = digit as u8;
        }
        byte += 1;
    }
    digits
};

impl Cursor<'_> {
    #[inline(always)]
    fn number<const RADIX: u8>(&mut self, key: &str) -> Option<u64> {
        let text = self.0.strip_prefix(key.as_bytes())?;
        let (mut value, mut length) = (0_u64, 0);
        while let Some(digit) = text.get(length).map(|&byte| DIGITS[usize::from(byte)])
            && digit < RADIX
        {
            value = value.wrapping_mul(RADIX.into()).wrapping_add(digit.into());
            length += 1;
        }
        self.0 = &text[length..];
        (1..=if RADIX == 16 { 16 } else { 18 }).contains(&length).then_some(value)
    }
}
