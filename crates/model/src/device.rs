//! The processor that inference runs on.

use std::ops::Deref;

use tendon_ggml::Heartbeat;

use crate::ModelError;

/// [`tendon_ggml::Device`], for callers that know only this crate's errors.
#[derive(Clone)]
pub struct Device(tendon_ggml::Device);

impl Device {
    /// Whether this build runs on a GPU. It never falls back to the CPU.
    pub const IS_GPU: bool = tendon_ggml::Device::IS_GPU;

    /// Finds the device.
    pub fn open(threads: usize, heartbeat: Heartbeat) -> Result<Self, ModelError> {
        Ok(Self(tendon_ggml::Device::open(threads, heartbeat)?))
    }
}

impl Deref for Device {
    type Target = tendon_ggml::Device;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
