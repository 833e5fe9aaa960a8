//! Parses bytes into rows that tests read by column name.

use std::collections::BTreeMap;
use std::fmt;
use std::io::BufRead;
use std::ops::{ControlFlow, Index};
use std::path::{Path, PathBuf};

use nccl_parse::arrow::array::{Array, AsArray, RecordBatch};
use nccl_parse::arrow::datatypes::{
    DataType, Float64Type, Int32Type, Int64Type, SchemaRef, TimestampMicrosecondType, UInt32Type,
};
use nccl_parse::{Kind, Origin, Outcome, Parser, Request, Table};

#[derive(Clone, Debug)]
pub enum Cell {
    Null,
    Int(i64),
    Float(f64),
    Text(String),
}

impl Cell {
    fn of(array: &dyn Array, at: usize) -> Self {
        match array.data_type() {
            _ if array.is_null(at) => Cell::Null,
            DataType::Int64 => Cell::Int(array.as_primitive::<Int64Type>().value(at)),
            DataType::Int32 => Cell::Int(array.as_primitive::<Int32Type>().value(at).into()),
            DataType::Dictionary(..) => {
                let dictionary = array.as_dictionary::<UInt32Type>();
                let key = dictionary.keys().value(at) as usize;
                Cell::Text(dictionary.values().as_string::<i32>().value(key).to_owned())
            }
            DataType::Float64 => Cell::Float(array.as_primitive::<Float64Type>().value(at)),
            DataType::Boolean => Cell::Text(array.as_boolean().value(at).to_string()),
            DataType::Utf8View => Cell::Text(array.as_string_view().value(at).to_owned()),
            DataType::Timestamp(..) => {
                let time = array.as_primitive::<TimestampMicrosecondType>().value_as_datetime(at);
                Cell::Text(time.expect("a time in range").to_string())
            }
            DataType::List(_) => {
                let list = array.as_list::<i32>().value(at);
                let items: Vec<_> =
                    (0..list.len()).map(|i| Cell::of(&list, i).to_string()).collect();
                Cell::Text(format!("[{}]", items.join(",")))
            }
            other => panic!("no cell for {other}"),
        }
    }

    pub fn int(&self) -> Option<i64> {
        if let Cell::Int(value) = *self { Some(value) } else { None }
    }

    pub fn float(&self) -> Option<f64> {
        if let Cell::Float(value) = *self { Some(value) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        if let Cell::Text(value) = self { Some(value) } else { None }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Cell::Null => f.write_str("null"),
            Cell::Int(value) => value.fmt(f),
            Cell::Float(value) => value.fmt(f),
            Cell::Text(value) => value.fmt(f),
        }
    }
}

pub struct Row {
    schema: SchemaRef,
    cells: Vec<Cell>,
}

impl Row {
    /// The cells of the blank-separated `columns`, joined by blanks.
    pub fn show(&self, columns: &str) -> String {
        let cells = columns.split_whitespace().map(|name| self[name].to_string());
        cells.collect::<Vec<_>>().join(" ")
    }

    /// Every cell that is not null, as `name=value`, but for the blank-separated columns.
    pub fn show_except(&self, columns: &str) -> String {
        let cells = self.schema.fields().iter().map(|field| field.name()).zip(&self.cells);
        let shown = cells.filter(|(name, cell)| {
            !matches!(cell, Cell::Null) && !columns.split(' ').any(|column| column == *name)
        });
        shown.map(|(name, cell)| format!("{name}={cell}")).collect::<Vec<_>>().join(" ")
    }
}

impl Index<&str> for Row {
    type Output = Cell;

    fn index(&self, column: &str) -> &Cell {
        // Columns that the first archive format did not reserve are stored as `NAME$`.
        let index =
            self.schema.index_of(column).or_else(|_| self.schema.index_of(&format!("{column}$")));
        &self.cells[index.expect("a column of this table")]
    }
}

/// One file's rows in every table.
pub struct Parsed {
    pub kind: Option<&'static str>,
    tables: BTreeMap<Table, Vec<Row>>,
}

impl Parsed {
    pub fn rows(&self, table: Table) -> &[Row] {
        self.tables.get(&table).map_or(&[], Vec::as_slice)
    }

    /// [`Row::show`] of each row.
    pub fn show(&self, table: Table, columns: &str) -> Vec<String> {
        self.rows(table).iter().map(|row| row.show(columns)).collect()
    }

    /// Each problem's code and count.
    pub fn problems(&self) -> Vec<String> {
        self.show(Table::Problems, "code count")
    }

    /// [`Row::show_except`] of all rows of all tables, to compare two results.
    pub fn all_except(&self, columns: &str) -> Vec<String> {
        let rows =
            self.tables.iter().flat_map(|(table, rows)| rows.iter().map(move |r| (table, r)));
        rows.map(|(table, row)| format!("{}: {}", table.name(), row.show_except(columns))).collect()
    }
}

pub fn parse(bytes: impl AsRef<[u8]>) -> Parsed {
    parse_with(&Request::everything(), &mut bytes.as_ref())
}

/// Parses input that must give no problems.
#[track_caller]
pub fn parse_clean(bytes: impl AsRef<[u8]>) -> Parsed {
    let parsed = parse(bytes);
    assert_eq!(parsed.show(Table::Problems, "code line message"), [""; 0]);
    parsed
}

pub fn parse_with(request: &Request, input: &mut (dyn BufRead + Send)) -> Parsed {
    gather(request, |parser| parser.parse(Origin::named("input"), input))
}

/// The rows of whatever `read` gives to the parser.
pub fn gather(request: &Request, read: impl FnOnce(&mut Parser) -> Outcome) -> Parsed {
    let mut tables = BTreeMap::<Table, Vec<Row>>::new();
    let mut keep = |table, batch: RecordBatch| {
        tables.entry(table).or_default().extend((0..batch.num_rows()).map(|at| Row {
            schema: batch.schema(),
            cells: batch.columns().iter().map(|column| Cell::of(column, at)).collect(),
        }));
        ControlFlow::Continue(())
    };
    let mut parser = Parser::new(request, &mut keep);
    let kind = read(&mut parser).kind.map(Kind::name);
    parser.finish();
    Parsed { kind, tables }
}

pub fn read(path: &Path) -> Vec<u8> {
    std::fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// A path in the corpus of real files, which lies beside the repository. Only CI must have it.
pub fn corpus(below: &str) -> Option<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus");
    if !root.is_dir() {
        assert!(std::env::var_os("CI").is_none(), "CI needs the corpus at {}", root.display());
        println!("skipped: no corpus at {}", root.display());
        return None;
    }
    Some(root.join(below))
}

/// Every file below a folder, in path order.
pub fn files_below(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.to_owned()];
    }
    let entries = path.read_dir().expect("a readable folder");
    let mut files: Vec<_> =
        entries.flat_map(|entry| files_below(&entry.expect("a readable entry").path())).collect();
    files.sort();
    files
}

/// SplitMix64: the same numbers on every run, so that a failure can be repeated.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((z ^ (z >> 31)) % bound as u64) as usize
    }
}
