//! A stand-in for a GPU: ggml's RPC backend, which runs graphs on another process's CPU.
//!
//! It has memory of its own, so weights are copied to it and results read back as with a GPU.
//! It says nothing of CUDA's kernels or speed.

use std::{
    ffi::{CStr, c_char, c_void},
    mem::transmute,
    net::SocketAddr,
    ptr::{self, NonNull},
};

use llama_cpp_sys_2 as sys;

use crate::{Error, ffi::c_string};

type Connect = unsafe extern "C" fn(*const c_char) -> sys::ggml_backend_reg_t;
type Serve =
    unsafe extern "C" fn(*const c_char, *const c_char, usize, usize, *mut sys::ggml_backend_dev_t);

/// Serves one client after another, until the process ends. Whoever connects can read and write
/// this process's memory, so it is only for tests.
pub fn serve(address: SocketAddr) -> Result<(), Error> {
    let serve = procedure(c"ggml_backend_rpc_start_server")?;
    let endpoint = c_string(&address.to_string());
    // SAFETY: the type is `ggml-rpc.h`'s, and the arguments outlive the call.
    unsafe {
        let mut cpu = sys::ggml_backend_dev_by_type(sys::GGML_BACKEND_DEVICE_TYPE_CPU);
        transmute::<NonNull<c_void>, Serve>(serve)(endpoint.as_ptr(), ptr::null(), 1, 1, &mut cpu);
    }
    Err(Error::logged("serving the stand-in"))
}

pub(crate) fn connect(address: SocketAddr) -> Result<sys::ggml_backend_dev_t, Error> {
    let connect = procedure(c"ggml_backend_rpc_add_server")?;
    let endpoint = c_string(&address.to_string());
    // ggml would abort.
    std::net::TcpStream::connect(address).map_err(|reason| Error::Failed {
        step: "reaching the stand-in that TENDON_DEVICE names",
        reason: reason.to_string(),
    })?;
    // SAFETY: the type is `ggml-rpc.h`'s, and a registry that it returns has a device and is never freed.
    unsafe {
        let registry = transmute::<NonNull<c_void>, Connect>(connect)(endpoint.as_ptr());
        let device = (!registry.is_null()).then(|| sys::ggml_backend_reg_dev_get(registry, 0));
        Ok(device.unwrap_or(ptr::null_mut()))
    }
}

fn procedure(name: &CStr) -> Result<NonNull<c_void>, Error> {
    // SAFETY: both names are C strings, and the registry is checked.
    let found = unsafe {
        NonNull::new(sys::ggml_backend_reg_by_name(c"RPC".as_ptr())).and_then(|registry| {
            NonNull::new(sys::ggml_backend_reg_get_proc_address(registry.as_ptr(), name.as_ptr()))
        })
    };
    found.ok_or(Error::NoStandIn)
}
