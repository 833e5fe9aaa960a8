//! Reads a pickle as data: the stack machine of Python's format, without any way to run code.
//!
//! It knows the opcodes of PyTorch's writer, and those that Python uses to save a dump again.
//! `serde-pickle` would not do: it copies a memoised value at each use, so a small file can fill the
//! memory; it allocates for every text and container; and it gives nothing of a cut file.

use super::tree::{MOST_VALUES, Parsed, Stop, Tree, Value};
use crate::text::decode::to_text;

/// The names are those of Python's `pickletools`.
mod opcode {
    pub const PROTO: u8 = 0x80;
    pub const FRAME: u8 = 0x95;
    pub const STOP: u8 = b'.';
    pub const MARK: u8 = b'(';
    pub const NONE: u8 = b'N';
    pub const NEWTRUE: u8 = 0x88;
    pub const NEWFALSE: u8 = 0x89;
    pub const BININT1: u8 = b'K';
    pub const BININT2: u8 = b'M';
    pub const BININT: u8 = b'J';
    pub const LONG1: u8 = 0x8a;
    pub const BINFLOAT: u8 = b'G';
    pub const SHORT_BINUNICODE: u8 = 0x8c;
    pub const BINUNICODE: u8 = b'X';
    pub const EMPTY_DICT: u8 = b'}';
    pub const SETITEM: u8 = b's';
    pub const SETITEMS: u8 = b'u';
    pub const EMPTY_LIST: u8 = b']';
    pub const APPEND: u8 = b'a';
    pub const APPENDS: u8 = b'e';
    pub const EMPTY_TUPLE: u8 = b')';
    pub const TUPLE1: u8 = 0x85;
    pub const TUPLE2: u8 = 0x86;
    pub const TUPLE3: u8 = 0x87;
    pub const TUPLE: u8 = b't';
    pub const MEMOIZE: u8 = 0x94;
    pub const BINPUT: u8 = b'q';
    pub const LONG_BINPUT: u8 = b'r';
    pub const BINGET: u8 = b'h';
    pub const LONG_BINGET: u8 = b'j';
    pub const GLOBAL: u8 = b'c';
    /// `GLOBAL`, `STACK_GLOBAL`, `REDUCE`, `BUILD`, `INST`, `OBJ`, `NEWOBJ`, `NEWOBJ_EX`, `PERSID`,
    /// `BINPERSID` and the three `EXT`.
    pub const NEEDING_CODE: &[u8] = b"c\x93Rbio\x81\x92PQ\x82\x83\x84";
}

/// The limit on values is checked after so many opcodes.
const OPCODES_BETWEEN_CHECKS: usize = 1 << 12;

/// Whether it begins as pickles do from protocol 2 on.
pub(super) fn has_header(head: &[u8]) -> bool {
    matches!(head, [opcode::PROTO, 2..=5, ..])
}

/// Whether it could be a pickle that was cut before its header, or a short one of an old protocol.
pub(super) fn may_lack_header(head: &[u8]) -> bool {
    matches!(head, [] | [opcode::PROTO] | [opcode::GLOBAL | opcode::MARK, .., opcode::STOP])
}

pub(super) fn parse(bytes: &[u8]) -> Parsed<'_> {
    let mut machine = Machine {
        tree: Tree::for_file(bytes),
        stack: Vec::new(),
        marks: Vec::new(),
        memo: Vec::new(),
    };
    let stop = machine.run(bytes).err();
    if stop.is_some() {
        machine.keep_whole_values();
    }
    let root = machine.stack.first().copied().unwrap_or(Value::Null);
    Parsed { tree: machine.tree, root, stop }
}

/// Why an opcode is the last.
#[derive(Clone, Copy)]
enum Halt {
    Finished,
    Cut,
    /// It needs a value, a mark or a slot of the memo that is not there.
    Misplaced,
    Unknown,
}

struct Machine<'a> {
    tree: Tree<'a>,
    stack: Vec<Value>,
    /// The stack's height at each open `MARK`.
    marks: Vec<usize>,
    memo: Vec<Value>,
}

impl<'a> Machine<'a> {
    fn run(&mut self, bytes: &'a [u8]) -> Result<(), Stop> {
        let mut rest = bytes;
        while self.tree.size() + self.stack.len() + self.marks.len() + self.memo.len() < MOST_VALUES
        {
            for _ in 0..OPCODES_BETWEEN_CHECKS {
                let bytes_left = rest.len();
                if let Err(halt) = self.step(&mut rest) {
                    return explain(halt, bytes, bytes.len() - bytes_left);
                }
            }
        }
        Err(Stop::OverLimit)
    }

    #[inline(always)]
    fn step(&mut self, rest: &mut &'a [u8]) -> Result<(), Halt> {
        let [code] = take(rest)?;
        // Half of a dump's opcodes are this one, and a branch is cheaper than the jump below.
        if code == opcode::BINGET {
            return self.recall(u8::from_le_bytes(take(rest)?).into());
        }
        match code {
            opcode::LONG_BINGET => self.recall(u32::from_le_bytes(take(rest)?) as usize)?,
            opcode::BINPUT => self.remember(u8::from_le_bytes(take(rest)?).into())?,
            opcode::LONG_BINPUT => self.remember(u32::from_le_bytes(take(rest)?) as usize)?,
            opcode::MEMOIZE => self.remember(self.memo.len())?,

            opcode::NONE => self.stack.push(Value::Null),
            opcode::NEWTRUE => self.stack.push(Value::True),
            opcode::NEWFALSE => self.stack.push(Value::False),
            opcode::BININT1 => self.stack.push(Value::Int(u8::from_le_bytes(take(rest)?).into())),
            opcode::BININT2 => self.stack.push(Value::Int(u16::from_le_bytes(take(rest)?).into())),
            opcode::BININT => self.stack.push(Value::Int(i32::from_le_bytes(take(rest)?).into())),
            opcode::LONG1 => {
                let [length] = take(rest)?;
                self.stack.push(long(take_slice(rest, length.into())?));
            }
            opcode::BINFLOAT => self.stack.push(Value::Float(u64::from_be_bytes(take(rest)?))),
            opcode::SHORT_BINUNICODE => {
                let [length] = take(rest)?;
                self.push_text(take_slice(rest, length.into())?);
            }
            opcode::BINUNICODE => {
                let length = u32::from_le_bytes(take(rest)?);
                self.push_text(take_slice(rest, length as usize)?);
            }

            opcode::MARK => self.marks.push(self.stack.len()),
            opcode::EMPTY_DICT => self.stack.push(Value::Dict(self.tree.add_container())),
            opcode::EMPTY_LIST => self.stack.push(Value::List(self.tree.add_container())),
            opcode::APPEND => self.fill(self.below_top(1)?)?,
            opcode::SETITEM => self.fill(self.below_top(2)?)?,
            opcode::APPENDS | opcode::SETITEMS => {
                let mark = self.marks.pop().ok_or(Halt::Misplaced)?;
                self.fill(mark)?;
            }
            opcode::EMPTY_TUPLE => self.make_tuple(self.stack.len())?,
            opcode::TUPLE1 => self.make_tuple(self.below_top(1)?)?,
            opcode::TUPLE2 => self.make_tuple(self.below_top(2)?)?,
            opcode::TUPLE3 => self.make_tuple(self.below_top(3)?)?,
            opcode::TUPLE => {
                let mark = self.marks.pop().ok_or(Halt::Misplaced)?;
                self.make_tuple(mark)?;
            }

            opcode::PROTO => _ = take::<1>(rest)?,
            opcode::FRAME => _ = take::<8>(rest)?,
            opcode::STOP if self.stack.len() == 1 => return Err(Halt::Finished),
            opcode::STOP => return Err(Halt::Misplaced),
            _ => return Err(Halt::Unknown),
        }
        Ok(())
    }

    #[inline(always)]
    fn recall(&mut self, slot: usize) -> Result<(), Halt> {
        let value = *self.memo.get(slot).ok_or(Halt::Misplaced)?;
        self.stack.push(value);
        Ok(())
    }

    /// Writers number their slots in order. Allowing gaps would let five bytes claim gigabytes.
    fn remember(&mut self, slot: usize) -> Result<(), Halt> {
        let value = *self.stack.last().ok_or(Halt::Misplaced)?;
        if slot == self.memo.len() {
            self.memo.push(value);
        } else {
            *self.memo.get_mut(slot).ok_or(Halt::Misplaced)? = value;
        }
        Ok(())
    }

    fn push_text(&mut self, bytes: &'a [u8]) {
        self.stack.push(self.tree.add_text(to_text(bytes)));
    }

    fn below_top(&self, count: usize) -> Result<usize, Halt> {
        self.stack.len().checked_sub(count).ok_or(Halt::Misplaced)
    }

    /// Moves the values from `start` on into the container just below them.
    #[inline(always)]
    fn fill(&mut self, start: usize) -> Result<(), Halt> {
        let (below, items) = self.stack.split_at_checked(start).ok_or(Halt::Misplaced)?;
        match below.last() {
            Some(&Value::List(list)) => self.tree.extend(list, items),
            Some(&Value::Dict(dict)) if items.len().is_multiple_of(2) => {
                self.tree.extend(dict, items);
            }
            _ => return Err(Halt::Misplaced),
        }
        self.stack.truncate(start);
        Ok(())
    }

    fn make_tuple(&mut self, start: usize) -> Result<(), Halt> {
        let items = self.stack.get(start..).ok_or(Halt::Misplaced)?;
        let tuple = self.tree.add_container();
        self.tree.extend(tuple, items);
        self.stack.truncate(start);
        self.stack.push(Value::List(tuple));
        Ok(())
    }

    /// Closes the root, and the child that a dictionary was being given, such as the entries.
    /// What was open further in, such as one entry, is dropped.
    fn keep_whole_values(&mut self) {
        let open_levels = if matches!(self.stack.first(), Some(Value::Dict(_))) { 2 } else { 1 };
        if let Some(&first_dropped) = self.marks.get(open_levels) {
            self.stack.truncate(first_dropped.saturating_sub(1));
            self.marks.truncate(open_levels);
        }
        while let Some(mark) = self.marks.pop() {
            // A dictionary refuses a key that still lacks its value.
            if self.fill(mark).is_err() && self.stack.len() > mark {
                self.stack.pop();
                _ = self.fill(mark);
            }
            self.stack.truncate(mark);
        }
    }
}

#[cold]
fn explain(halt: Halt, bytes: &[u8], offset: usize) -> Result<(), Stop> {
    let reason = match (halt, bytes.get(offset)) {
        (Halt::Finished, _) if offset + 1 == bytes.len() => return Ok(()),
        (Halt::Finished, _) => format!("more follows its end at byte {offset}"),
        _ if bytes.is_empty() => "the file is empty".to_owned(),
        (Halt::Cut, _) | (_, None) => "the file ends early".to_owned(),
        (Halt::Unknown, Some(code)) if opcode::NEEDING_CODE.contains(code) => {
            return Err(Stop::AsksForCode { offset });
        }
        (Halt::Unknown, Some(code)) => {
            format!("no dump has the opcode {code:#04x} at byte {offset}")
        }
        (Halt::Misplaced, Some(code)) => {
            format!("the opcode {code:#04x} at byte {offset} does not fit what comes before it")
        }
    };
    Err(Stop::Broken(reason))
}

#[inline(always)]
fn take<const COUNT: usize>(rest: &mut &[u8]) -> Result<[u8; COUNT], Halt> {
    let (taken, after) = rest.split_first_chunk().ok_or(Halt::Cut)?;
    *rest = after;
    Ok(*taken)
}

#[inline(always)]
fn take_slice<'a>(rest: &mut &'a [u8], count: usize) -> Result<&'a [u8], Halt> {
    rest.split_off(..count).ok_or(Halt::Cut)
}

/// A little-endian integer in two's complement. One of over 64 bits is unknown.
#[inline]
fn long(bytes: &[u8]) -> Value {
    if let Ok(word) = bytes.try_into() {
        return Value::Int(i64::from_le_bytes(word));
    }
    let is_negative = bytes.last().is_some_and(|&byte| byte >= 0x80);
    let mut word = if is_negative { [0xff; 8] } else { [0; 8] };
    let Some(low_bytes) = word.get_mut(..bytes.len()) else { return Value::Null };
    low_bytes.copy_from_slice(bytes);
    Value::Int(i64::from_le_bytes(word))
}
