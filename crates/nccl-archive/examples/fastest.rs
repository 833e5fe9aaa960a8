//! Prints the highest bus bandwidth in each nccl-tests log of a folder.
//!
//! `cargo run -p nccl-archive --example fastest -- examples/runs`

use std::collections::BTreeMap;

use nccl_archive::nccl_parse::arrow::array::AsArray;
use nccl_archive::nccl_parse::arrow::datatypes::Float64Type;
use nccl_archive::nccl_parse::{Request, Table};
use nccl_archive::{Options, Result, Sources};

fn main() -> Result<()> {
    let folders: Vec<String> = std::env::args().skip(1).collect();
    let sources = Sources::find(&folders, &Options::default())?;
    let mut best = BTreeMap::new();
    for item in sources.scan(Request::default().columns(Table::Perf, ["file", "busbw_gbs"]))? {
        let (_, batch) = item?;
        let files = batch["file"].as_string_view();
        let bandwidths = batch["busbw_gbs"].as_primitive::<Float64Type>();
        for (file, gbs) in files.iter().zip(bandwidths).filter_map(|(file, gbs)| file.zip(gbs)) {
            let highest = best.entry(file.to_owned()).or_insert(gbs);
            *highest = gbs.max(*highest);
        }
    }
    for (file, gbs) in best {
        println!("{gbs:8.2} GB/s  {}", file.escape_debug());
    }
    Ok(())
}
