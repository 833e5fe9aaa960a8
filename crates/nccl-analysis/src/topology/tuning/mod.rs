//! NCCL's tuning model: the algorithm, protocol and time that it expects for a collective.
//!
//! The model needs only a summary of each graph and the shape of the job, so it serves graphs that
//! were searched here, logged or dumped alike. For each pair of algorithm and protocol it has a
//! latency and a bandwidth, and for each size the pair with the lowest time wins.

mod allowed;
mod bandwidth;
mod choices;
mod communicator;
mod latency;

use self::allowed::Allowed;
pub use self::choices::{Algorithm, Protocol};
use self::communicator::{Communicator, Traffic};
pub use self::communicator::{GraphSummary, JobGraphs, Shape};
use super::release::Version;
use crate::Collective;
use crate::error::{Error, ModelError};

/// What the model expects of one call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The algorithm that NCCL would choose.
    pub algorithm: Algorithm,
    /// The protocol that it would choose.
    pub protocol: Protocol,
    /// The time of the call.
    pub time_us: f32,
    /// False if the time rests on the placeholder speed of a failed search, and so means nothing.
    pub has_route: bool,
}

/// A pair that NCCL may choose, with its costs before the corrections for size.
struct Candidate {
    algorithm: Algorithm,
    protocol: Protocol,
    latency_us: f32,
    algbw_gbs: f32,
    has_route: bool,
}

/// The model of one collective on one job.
pub struct Model {
    communicator: Communicator,
    traffic: Traffic,
    /// In the order that breaks ties, and never empty.
    candidates: Vec<Candidate>,
    /// What a reader of the estimates should know.
    pub caveats: Vec<String>,
    /// The version whose numbers are used, if the one asked for is of another series.
    pub stand_in_version: Option<Version>,
}

impl Model {
    /// `env` gives `NCCL_ALGO` and `NCCL_PROTO`, which are read as `version` reads them. The numbers
    /// are those of the nearer of 2.22.3 and 2.30.7.
    ///
    /// # Errors
    ///
    /// [`Error::Model`] if NCCL has no model of this collective or job, or would refuse the settings.
    pub fn new(
        graphs: &JobGraphs,
        shape: Shape,
        collective: Collective,
        version: Version,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        let traffic = Traffic::of(collective)?;
        let communicator = Communicator::merge(graphs, shape, version)?;
        let mut caveats = Vec::new();
        let mut allowed = Allowed::read(env, collective, version, &mut caveats)?;
        let mut candidates = list_candidates(&communicator, traffic, &allowed);

        let name = collective.name();
        let falls_back_to_ring = version.is_at_least(19, 0) && !version.is_at_least(24, 0);
        if candidates.is_empty() && falls_back_to_ring {
            caveats.push(format!(
                "NCCL_ALGO and NCCL_PROTO leave nothing for {name}, so this version runs Ring"
            ));
            allowed.fall_back_to_ring();
            candidates = list_candidates(&communicator, traffic, &allowed);
        }
        if candidates.is_empty() {
            return Err(ModelError::NothingAllowed { name }.into());
        }
        let stand_in_version = (!version.has_verified_search()).then(|| version.nearest_searched());
        Ok(Self { communicator, traffic, candidates, caveats, stand_in_version })
    }

    /// The fastest candidate for a buffer of this many bytes, as nccl-tests counts them.
    pub fn estimate(&self, size_bytes: u64) -> Estimate {
        let mut best = self.time(&self.candidates[0], size_bytes);
        for candidate in &self.candidates[1..] {
            let estimate = self.time(candidate, size_bytes);
            if estimate.time_us < best.time_us {
                best = estimate;
            }
        }
        best
    }

    fn time(&self, candidate: &Candidate, size_bytes: u64) -> Estimate {
        let &Candidate { algorithm, protocol, has_route, .. } = candidate;
        let mut latency_us = candidate.latency_us;
        if algorithm == Algorithm::Ring
            && protocol == Protocol::Simple
            && self.traffic == Traffic::AllReduce
        {
            latency_us *= latency::ring_plateau(&self.communicator, size_bytes);
        }
        let size_factor =
            bandwidth::size_factor(&self.communicator, algorithm, protocol, size_bytes);
        let bytes_per_us = 1000.0 * (candidate.algbw_gbs * size_factor);
        let time_us = latency_us + size_bytes as f32 / bytes_per_us;
        Estimate { algorithm, protocol, time_us, has_route }
    }
}

fn list_candidates(
    communicator: &Communicator,
    traffic: Traffic,
    allowed: &Allowed,
) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for algorithm in Algorithm::ALL {
        let Some(graph) = communicator.graph_for(algorithm, traffic) else { continue };
        for &protocol in algorithm.protocols() {
            let is_safe = protocol != Protocol::Ll128 || communicator.is_safe_for_ll128(graph);
            if !allowed.has(algorithm, protocol) || !(is_safe || allowed.names_protocols()) {
                continue;
            }
            let algbw_gbs = bandwidth::algbw_gbs(communicator, graph, traffic, algorithm, protocol);
            if algbw_gbs > 0.0 {
                candidates.push(Candidate {
                    algorithm,
                    protocol,
                    latency_us: latency::latency_us(
                        communicator,
                        graph,
                        traffic,
                        algorithm,
                        protocol,
                    ),
                    algbw_gbs,
                    // The ring sets every graph's channel count.
                    has_route: graph.has_route() && communicator.ring.has_route(),
                });
            }
        }
    }
    candidates
}
