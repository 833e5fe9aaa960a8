//! A job with its settings read: what holds for the search of every group.

use super::edition::Edition;
use crate::error::Error;
use crate::topology::release::{Release, Version};
use crate::topology::settings::{CrossNic, Environment, Settings};

pub(super) struct Plan {
    pub release: Release,
    pub edition: Edition,
    pub settings: Settings,
    pub cross_nic: CrossNic,
    pub hosts: usize,
}

impl Plan {
    /// `version` must be one of the two whose search is verified.
    pub fn read(version: Version, env: Environment, hosts: usize) -> Result<Self, Error> {
        Ok(Self {
            release: Release::of(version),
            edition: Edition::of(version),
            settings: Settings::read_for_job(env)?,
            cross_nic: CrossNic::read(env)?,
            hosts,
        })
    }
}
