//! What PyTorch notes about a call, in the `args` of its kernel or of the event that enqueued it.

use nccl_analysis::Collective;
use serde_json::Value;

use crate::formats::torch::{self, Dtype};
use crate::text::json::integer;

/// A longer name is no group's, and would be held once for every call.
const MOST_NAME_BYTES: usize = 256;

pub(super) struct Arguments {
    pub collective: Option<Collective>,
    /// Of the larger buffer, which is the one that nccl-tests counts.
    pub elements: Option<i64>,
    pub dtype: Option<Dtype>,
    pub group: Option<Box<str>>,
    pub nranks: Option<i64>,
    /// In the group, like `peer`.
    pub rank: Option<i64>,
    pub peer: Option<i64>,
    pub seq: Option<i64>,
}

impl Arguments {
    /// `None` if they describe no call that has a kernel.
    pub fn read(args: &Value) -> Option<Self> {
        let name = args["Collective name"].as_str().filter(|&name| name != "wait")?;
        let collective = torch::collective(name);
        let natural = |key: &str| integer(&args[key]).filter(|&number| number >= 0);
        // A barrier or a batch notes 0 elements, whatever its kernel moves.
        let has_sizes = collective.is_some() && name != "barrier";
        let group = args["Process Group Name"].as_str();
        Some(Self {
            collective,
            elements: natural("In msg nelems").max(natural("Out msg nelems")).filter(|_| has_sizes),
            dtype: args["dtype"].as_str().and_then(torch::dtype).filter(|_| has_sizes),
            group: group.filter(|name| (1..=MOST_NAME_BYTES).contains(&name.len())).map(Box::from),
            nranks: natural("Group size").filter(|&size| size > 0),
            rank: natural("Rank"),
            peer: match collective {
                Some(Collective::Send) => natural("Dst Rank"),
                Some(Collective::Recv) => natural("Src Rank"),
                _ => None,
            },
            seq: natural("Seq"),
        })
    }
}
