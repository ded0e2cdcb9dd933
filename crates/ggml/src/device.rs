//! The processor that inference runs on.

use std::{ffi::c_void, ptr::NonNull, rc::Rc};

use llama_cpp_sys_2 as sys;

use crate::{
    Error,
    ffi::owned_string,
    kernel::{self, Jobs},
    log,
};

/// The GPU in a CUDA build, else the CPU.
#[derive(Clone)]
pub struct Device {
    pub(crate) raw: NonNull<sys::ggml_backend_device>,
    /// Threads for whatever runs on the CPU.
    pub threads: usize,
    heartbeat: Rc<Heartbeat>,
    /// A device stays on one thread, so its graphs run one at a time and can share this.
    pub(crate) jobs: Rc<Jobs>,
}

/// Called after each operation that the CPU finishes, so that slow is told from stuck.
pub struct Heartbeat(pub Box<dyn Fn() + Send + Sync>);

impl Heartbeat {
    /// ggml's abort callback, which never aborts.
    ///
    /// # Safety
    /// `heartbeat` points to a live `Heartbeat`.
    pub(crate) unsafe extern "C" fn beat(heartbeat: *mut c_void) -> bool {
        // SAFETY: the caller's promise.
        (unsafe { &*heartbeat.cast::<Self>() }.0)();
        false
    }
}

impl Device {
    /// Whether this build runs on a GPU. It never falls back to the CPU.
    pub const IS_GPU: bool = cfg!(feature = "cuda");
    /// Whether our own kernels stand in for ggml's.
    pub const HAS_KERNEL: bool = kernel::AVAILABLE && !Self::IS_GPU;

    /// Finds the device.
    pub fn open(threads: usize, heartbeat: Heartbeat) -> Result<Self, Error> {
        log::capture();
        let kinds: &[_] = if Self::IS_GPU {
            // A Jetson's GPU counts as integrated.
            &[sys::GGML_BACKEND_DEVICE_TYPE_GPU, sys::GGML_BACKEND_DEVICE_TYPE_IGPU]
        } else {
            &[sys::GGML_BACKEND_DEVICE_TYPE_CPU]
        };
        // SAFETY: neither call has a precondition; devices live as long as the process.
        let raw = unsafe {
            sys::llama_backend_init();
            kinds.iter().find_map(|&kind| NonNull::new(sys::ggml_backend_dev_by_type(kind)))
        };
        let raw = raw.ok_or_else(|| Error::NoGpu(log::take_errors()))?;
        Ok(Self { raw, threads, heartbeat: Rc::new(heartbeat), jobs: Rc::default() })
    }

    /// The heartbeat that it was opened with.
    pub fn heartbeat(&self) -> &Heartbeat {
        &self.heartbeat
    }

    pub(crate) fn heartbeat_data(&self) -> *mut c_void {
        Rc::as_ptr(&self.heartbeat).cast_mut().cast()
    }

    /// The backend, the vector instructions that ggml was built with, and the threads.
    pub fn description(&self) -> String {
        if Self::IS_GPU {
            // SAFETY: the device is live, and its description is a C string.
            let name =
                unsafe { owned_string(sys::ggml_backend_dev_description(self.raw.as_ptr())) };
            return format!("CUDA on {name}");
        }
        let probes: [(&str, unsafe extern "C" fn() -> i32); 9] = [
            ("AVX2", sys::ggml_cpu_has_avx2),
            ("AVX-VNNI", sys::ggml_cpu_has_avx_vnni),
            ("AVX-512", sys::ggml_cpu_has_avx512),
            ("VNNI", sys::ggml_cpu_has_avx512_vnni),
            ("AMX", sys::ggml_cpu_has_amx_int8),
            ("NEON", sys::ggml_cpu_has_neon),
            ("dotprod", sys::ggml_cpu_has_dotprod),
            ("i8mm", sys::ggml_cpu_has_matmul_int8),
            ("SVE", sys::ggml_cpu_has_sve),
        ];
        // SAFETY: each probe only returns a flag.
        let present = probes.iter().filter(|(_, probe)| unsafe { probe() } != 0);
        let mut names: Vec<_> = present.map(|(name, _)| *name).collect();
        if names.is_empty() {
            names.push("no vector instructions");
        }
        let plural = if self.threads == 1 { "" } else { "s" };
        format!("CPU ({}), {} thread{plural}", names.join(" "), self.threads)
    }

    /// llama.cpp's evaluation callback and its data, which put our kernels into its graphs.
    pub(crate) fn kernel_callback(&self) -> (sys::ggml_backend_sched_eval_callback, *mut c_void) {
        let jobs = Rc::as_ptr(&self.jobs).cast_mut().cast();
        (Self::HAS_KERNEL.then_some(kernel::adopt_before_running), jobs)
    }
}
