//! PARAM's `comms.py`: each rank's greeting, then headings and rows that open with `COMMS-RES`.
//!
//! Its sizes and bandwidths mean what nccl-tests' do. Its time is the median over the ranks. Newer
//! versions append the collective, and then the data type, to the opening word.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::launches::{
    Facts, Launches, Measurement, Tool, collective_name, is_cut_short, leave_out,
};
use crate::format::Claim;
use crate::problem::Problems;
use crate::text::number::{float, unsigned};
use crate::text::pattern::{first_group, pattern};
use crate::text::piece::Piece;
use crate::text::prefix::Stream;

static GREETING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\[Rank\s*([0-9]+)\] host ([^\s,]+), device: \S+ local_rank: [0-9]+,? world_size: ([0-9]+), master_ip",
    )
});
static COLLECTIVE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"collective=([a-z0-9_]+), src_ranks="));

/// Where the values stand among a row's cells. The size and the elements come first.
#[derive(Clone, Copy)]
struct Columns {
    time: usize,
    algbw: usize,
    busbw: usize,
}

/// Those of all versions that name the collective in a row.
const USUAL_COLUMNS: Columns = Columns { time: 2, algbw: 7, busbw: 8 };

#[derive(Default)]
pub(super) struct Reader {
    /// The hosts of the ranks that have greeted since the last table.
    greetings: BTreeMap<i64, String>,
    /// What is known of the job that is running.
    facts: Facts,
    /// Each writer's latest headings. `None` is a table of something else than one collective.
    columns: HashMap<Stream, Option<Columns>>,
}

impl Reader {
    pub fn read(
        &mut self,
        piece: Piece,
        launches: &mut Launches,
        problems: &mut Problems,
    ) -> Claim {
        let Some((_, rest)) = piece.text.split_once("COMMS-RES") else {
            self.note_preamble(piece.text);
            return Claim::Declined;
        };
        let (suffix, rest) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        let cells: Vec<&str> = rest.split_whitespace().collect();
        match cells.as_slice() {
            ["size" | "total-size", "(B)", headings @ ..] => {
                self.columns.insert(piece.stream, columns_of(headings));
                self.begin(piece, launches);
            }
            [size, ..] if unsigned(size).is_some() => {
                self.read_row(suffix, &cells, piece, launches, problems);
            }
            _ => return Claim::Declined,
        }
        Claim::Taken
    }

    fn note_preamble(&mut self, text: &str) {
        if let Some(name) = first_group(&COLLECTIVE, text) {
            self.facts.collective = Some(collective_name(name));
        }
        // Ranks print at the same moment, so a line may hold several greetings.
        for greeting in GREETING.captures_iter(text) {
            let Some(rank) = unsigned(&greeting[1]) else { continue };
            self.greetings.insert(rank, greeting[2].to_owned());
            self.facts.nranks = unsigned(&greeting[3]);
        }
    }

    fn begin(&mut self, piece: Piece, launches: &mut Launches) {
        let greetings = std::mem::take(&mut self.greetings);
        if !greetings.is_empty() {
            let is_everyone = self.facts.nranks == Some(greetings.len() as i64);
            let mut seen = HashSet::new();
            let hosts = greetings.into_values().filter(|host| seen.insert(host.clone()));
            self.facts.hosts = if is_everyone { hosts.collect() } else { Vec::new() };
        }
        launches.begin(Tool::Param, piece, self.facts.clone());
        self.facts.collective = None;
    }

    fn read_row(
        &mut self,
        suffix: &str,
        cells: &[&str],
        piece: Piece,
        launches: &mut Launches,
        problems: &mut Problems,
    ) {
        let mut names = suffix.split('-').skip(1);
        let collective = names.next().map(collective_name);
        let dtype = names.next().and_then(dtype_name);
        let row = match self.columns.get(&piece.stream) {
            Some(Some(columns)) => measurement(cells, *columns, piece),
            Some(None) => {
                let reason = "tables of pt2pt, of pairs and of quantised collectives are not read";
                return leave_out(piece, reason, problems);
            }
            None => measurement(cells, USUAL_COLUMNS, piece).filter(Measurement::is_consistent),
        };
        let Some(row) = row else {
            return leave_out(piece, "it is not whole, or has no headings above it", problems);
        };
        let continues = launches.on(Tool::Param, piece.stream).is_some_and(|launch| {
            !launch.has_rows() || collective.is_none() || launch.facts.collective == collective
        });
        if !continues {
            self.begin(piece, launches);
        }
        if let Some(launch) = launches.on(Tool::Param, piece.stream)
            && collective.is_some()
        {
            launch.facts.collective = collective;
        }
        let dtype = dtype.map(str::to_owned);
        launches.push(Tool::Param, piece, Measurement { dtype, ..row }, problems);
    }
}

/// Takes the headings after that of the size.
fn columns_of(headings: &[&str]) -> Option<Columns> {
    if headings.contains(&"nElementsPairPerRank") {
        return None;
    }
    let cell_under = |ending: &str| {
        let has_ending = |heading: &&str| heading.to_ascii_lowercase().ends_with(ending);
        Some(headings.iter().position(has_ending)? + 1)
    };
    Some(Columns {
        time: cell_under("(us):p50")?,
        algbw: cell_under("algbw(gb/s)")?,
        busbw: cell_under("busbw(gb/s)")?,
    })
}

fn measurement(cells: &[&str], columns: Columns, piece: Piece) -> Option<Measurement> {
    let busbw = cells.get(columns.busbw).filter(|busbw| !is_cut_short(piece, busbw))?;
    Some(Measurement {
        size_bytes: unsigned(cells.first()?)?,
        count: Some(unsigned(cells.get(1)?)?),
        dtype: None,
        time_us: Some(float(cells.get(columns.time)?)?),
        algbw_gbs: Some(float(cells.get(columns.algbw)?)?),
        busbw_gbs: Some(float(busbw)?),
    })
}

/// nccl-tests' name for one of PyTorch's types. Any other word is the user's tag.
fn dtype_name(word: &str) -> Option<&str> {
    match word {
        "float32" | "float" => Some("float"),
        "float16" | "half" => Some("half"),
        "float64" | "double" => Some("double"),
        "int32" | "int" => Some("int32"),
        "int64" | "long" => Some("int64"),
        "uint8" | "byte" => Some("uint8"),
        "bfloat16" | "int8" | "bool" => Some(word),
        _ => None,
    }
}
