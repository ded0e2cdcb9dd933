//! Which processor inference should run on.

use std::{ffi::CString, net::SocketAddr, os::unix::ffi::OsStringExt, sync::LazyLock};

use llama_cpp_sys_2 as sys;

use crate::Error;

/// A variable, and not a flag, so that every child process sees the same.
const VARIABLE: &str = "TENDON_DEVICE";

/// Where weights lie and graphs run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    /// With the weights mapped from their file.
    Cpu,
    /// The first that ggml finds. It never falls back to the CPU.
    Gpu,
    /// A [stand-in](crate::stand_in) for a GPU, at this address.
    StandIn(SocketAddr),
}

impl Processor {
    /// What `TENDON_DEVICE` names, or else the GPU in a CUDA build and the CPU in any other.
    pub fn chosen() -> Result<Self, Error> {
        let name = std::env::var_os(VARIABLE).unwrap_or_default();
        match name.to_string_lossy().to_lowercase().as_str() {
            "" if cfg!(feature = "cuda") => Ok(Self::Gpu),
            "" | "cpu" => Ok(Self::Cpu),
            "gpu" | "cuda" => Ok(Self::Gpu),
            // Its protocol has no keys and no encryption.
            other => (other.parse().ok())
                .filter(|address: &SocketAddr| address.ip().is_loopback())
                .map(Self::StandIn)
                .ok_or_else(|| Error::UnknownDevice(other.into())),
        }
    }
}

/// Loads the ggml backend that `TENDON_BACKEND` names, which was built where it runs. Returns
/// whether one is named.
pub(crate) fn load_backend() -> Result<bool, Error> {
    static IS_LOADED: LazyLock<Option<bool>> = LazyLock::new(|| {
        let path = CString::new(std::env::var_os("TENDON_BACKEND")?.into_vec()).ok()?;
        // SAFETY: the path is a C string, and ggml checks the library's interface version.
        Some(!unsafe { sys::ggml_backend_load(path.as_ptr()) }.is_null())
    });
    match *IS_LOADED {
        Some(false) => Err(Error::logged("loading the library that TENDON_BACKEND names")),
        named => Ok(named.is_some()),
    }
}
