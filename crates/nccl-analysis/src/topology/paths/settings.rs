//! The environment variables that change paths.

use super::PathType::{self, *};
use crate::topology::element::c_integer;

pub(super) struct Settings {
    pub p2p_level: Option<PathType>,
    pub gdr_level: Option<PathType>,
    pub nvb: bool,
    pub pxn: bool,
}

impl Settings {
    pub fn read(env: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let get = |name: &str| env(name).filter(|value| !value.is_empty());
        let flag = |name: &str| match get(name) {
            Some(value) => c_integer(&value).ok_or(format!("{name} must be 0 or 1, not {value:?}")),
            None => Ok(0),
        };
        let level = |name: &str| {
            let Some(value) = get(name) else { return Ok(None) };
            let named = PathType::ALL.into_iter().find(|kind| kind.name() == value);
            let numbered = value.parse().ok().map(|n: usize| [Loc, Pix, Pxb, Phb, Sys][n.min(4)]);
            let expected =
                || format!("{name} must be a path type like PXB or a number, not {value:?}");
            named.or(numbered).map(Some).ok_or_else(expected)
        };
        Ok(Self {
            p2p_level: if flag("NCCL_P2P_DISABLE")? == 1 {
                Some(Loc)
            } else {
                level("NCCL_P2P_LEVEL")?
            },
            gdr_level: level("NCCL_NET_GDR_LEVEL")?,
            nvb: flag("NCCL_NVB_DISABLE")? == 0,
            pxn: flag("NCCL_PXN_DISABLE")? != 1,
        })
    }
}
