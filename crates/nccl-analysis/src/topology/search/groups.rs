//! Splits a machine's GPUs into *groups*: the sets that reach each other without the network.
//!
//! NCCL takes each group for a node, and searches it as if the other GPUs were not there.

use super::edition::Edition;
use super::plan::Plan;
use crate::topology::graph::Graph;
use crate::topology::node::NodeKind;
use crate::topology::path_type::PathType;
use crate::topology::paths;

pub(super) struct Group {
    /// Vertices, in the order of the file.
    gpus: Vec<usize>,
    /// Whether the job has ranks outside it.
    pub is_networked: bool,
}

pub(super) fn split(graph: &Graph, plan: &Plan) -> Vec<Group> {
    let table = paths::route(graph, &plan.release, &plan.settings);
    let mut members: Vec<Vec<usize>> = Vec::new();
    for &gpu in graph.of(NodeKind::Gpu) {
        let reaches = |&other: &usize| {
            let route = table[(gpu, other)];
            route.hops > 0 && route.kind < PathType::Net
        };
        match members.iter_mut().find(|gpus| gpus.iter().any(reaches)) {
            Some(gpus) => gpus.push(gpu),
            None => members.push(vec![gpu]),
        }
    }
    let is_networked = plan.hosts > 1 || members.len() > 1;
    members.into_iter().map(|gpus| Group { gpus, is_networked }).collect()
}

impl Group {
    /// The machine as this group sees it.
    pub fn trim<'a>(&self, whole: &Graph<'a>, edition: Edition) -> Graph<'a> {
        let mut graph = whole.clone();
        for &gpu in whole.of(NodeKind::Gpu) {
            if !self.gpus.contains(&gpu) {
                graph.remove(gpu);
            }
        }
        if edition == Edition::V2_22 && !self.is_networked {
            for &net in whole.of(NodeKind::Net) {
                graph.remove(net);
            }
        }
        graph
    }
}
