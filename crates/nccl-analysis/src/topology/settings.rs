//! NCCL's environment variables that change how it routes, read once into typed values.
//!
//! NCCL ignores a value that it cannot read. Here that is an error, since the answer would
//! otherwise be for a setting that the user did not mean.

use super::path_type::PathType;
use super::values::c_integer;
use crate::error::Error;

/// Gives a variable's value by its name.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) struct Settings {
    /// The worst path over which GPUs may talk directly; `None` leaves it to NCCL.
    pub p2p_level: Option<PathType>,
    /// The worst path over which a NIC may reach a GPU's memory (GPUDirect RDMA); likewise.
    pub gdr_level: Option<PathType>,
    pub allows_nvb: bool,
    pub allows_pxn: bool,
    /// Two GPUs of a host talk over the network where that is faster, as they do in a live job.
    pub allows_net_within_host: bool,
}

/// Whether a channel may leave a host by another port than it entered by: `NCCL_CROSS_NIC`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CrossNic {
    Never,
    Always,
    IfBetter,
}

impl CrossNic {
    pub fn read(env: Environment) -> Result<Self, Error> {
        let name = "NCCL_CROSS_NIC";
        let Some(value) = value_of(env, name) else { return Ok(Self::IfBetter) };
        match c_integer(&value) {
            Some(0) => Ok(Self::Never),
            Some(1) => Ok(Self::Always),
            Some(2) => Ok(Self::IfBetter),
            _ => Err(Error::Setting { name, expected: "0, 1 or 2", found: value }),
        }
    }
}

impl Settings {
    pub fn read(env: Environment) -> Result<Self, Error> {
        let p2p_level = if flag(env, "NCCL_P2P_DISABLE")? == 1 {
            Some(PathType::Loc)
        } else {
            level(env, "NCCL_P2P_LEVEL")?
        };
        Ok(Self {
            p2p_level,
            gdr_level: level(env, "NCCL_NET_GDR_LEVEL")?,
            allows_nvb: flag(env, "NCCL_NVB_DISABLE")? == 0,
            allows_pxn: flag(env, "NCCL_PXN_DISABLE")? != 1,
            allows_net_within_host: false,
        })
    }

    /// With the rule that NCCL applies only once it has a communicator.
    pub fn read_for_job(env: Environment) -> Result<Self, Error> {
        let allows_net_within_host = flag(env, "NCCL_NET_DISABLE_INTRA")? != 1;
        Ok(Self { allows_net_within_host, ..Self::read(env)? })
    }
}

fn value_of(env: Environment, name: &str) -> Option<String> {
    env(name).filter(|value| !value.is_empty())
}

/// A number, and 0 if unset: NCCL takes 2 for "on" in some flags and for "off" in others.
fn flag(env: Environment, name: &'static str) -> Result<i64, Error> {
    let Some(value) = value_of(env, name) else { return Ok(0) };
    c_integer(&value).ok_or(Error::Setting { name, expected: "0 or 1", found: value })
}

/// A path type, by its name or by the number that early releases had for it.
fn level(env: Environment, name: &'static str) -> Result<Option<PathType>, Error> {
    let Some(value) = value_of(env, name) else { return Ok(None) };
    if let Ok(named) = value.parse::<PathType>() {
        return Ok(Some(named));
    }
    let numbered = match value.parse::<usize>() {
        Ok(0) => PathType::Loc,
        Ok(1) => PathType::Pix,
        Ok(2) => PathType::Pxb,
        Ok(3) => PathType::Phb,
        Ok(_) => PathType::Sys,
        Err(_) => {
            let expected = "a path type like PXB or a number";
            return Err(Error::Setting { name, expected, found: value });
        }
    };
    Ok(Some(numbered))
}
