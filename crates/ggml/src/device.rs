//! The processor that inference runs on.

use std::{ffi::c_void, ptr::NonNull, rc::Rc};

use llama_cpp_sys_2 as sys;

use crate::{
    Error, Importance, Processor,
    ffi::owned_string,
    importance::Gatherer,
    kernel::{self, Jobs},
    log,
    processor::load_backend,
    stand_in,
};

/// A processor that has been found.
#[derive(Clone)]
pub struct Device {
    pub(crate) raw: NonNull<sys::ggml_backend_device>,
    processor: Processor,
    /// Threads for whatever runs on the CPU.
    pub threads: usize,
    heartbeat: Rc<Heartbeat>,
    /// A device stays on one thread, so its graphs run one at a time and can share this.
    pub(crate) jobs: Rc<Jobs>,
    gatherer: Option<Rc<Gatherer>>,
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
    /// Whether this build's CPU can run our own kernels.
    pub const KERNELS_FIT: bool = kernel::AVAILABLE;

    /// Finds the [chosen](Processor::chosen) device.
    pub fn open(threads: usize, heartbeat: Heartbeat) -> Result<Self, Error> {
        Self::open_on(Processor::chosen()?, threads, heartbeat)
    }

    /// Finds this one.
    pub fn open_on(
        processor: Processor,
        threads: usize,
        heartbeat: Heartbeat,
    ) -> Result<Self, Error> {
        log::capture();
        let has_backend = load_backend()?;
        // SAFETY: neither call has a precondition; devices live as long as the process.
        let find = |kind| unsafe {
            sys::llama_backend_init();
            NonNull::new(sys::ggml_backend_dev_by_type(kind))
        };
        let cpu = find(sys::GGML_BACKEND_DEVICE_TYPE_CPU);
        let raw = match processor {
            Processor::Cpu => cpu,
            Processor::Gpu if !cfg!(feature = "cuda") && !has_backend => return Err(Error::NoCuda),
            // A Jetson's GPU counts as integrated.
            Processor::Gpu => find(sys::GGML_BACKEND_DEVICE_TYPE_GPU)
                .or_else(|| find(sys::GGML_BACKEND_DEVICE_TYPE_IGPU)),
            Processor::StandIn(address) => NonNull::new(stand_in::connect(address)?),
        };
        let raw = raw.ok_or_else(|| Error::NoGpu(log::take_errors()))?;
        let heartbeat = Rc::new(heartbeat);
        Ok(Self { raw, processor, threads, heartbeat, jobs: Rc::default(), gatherer: None })
    }

    /// The same, but language models loaded on it add to [`Self::importance`] as they run.
    pub fn gathering_importance(self) -> Self {
        let jobs = self.has_kernels().then(|| self.jobs.clone());
        Self { gatherer: Some(Rc::new(Gatherer { sums: Default::default(), jobs })), ..self }
    }

    /// What has been gathered so far.
    pub fn importance(&self) -> Importance {
        self.gatherer.as_deref().map(Gatherer::importance).unwrap_or_default()
    }

    /// Whether it has memory of its own, to which weights are copied.
    pub fn is_gpu(&self) -> bool {
        self.processor != Processor::Cpu
    }

    /// Whether our own kernels stand in for ggml's.
    pub fn has_kernels(&self) -> bool {
        Self::KERNELS_FIT && !self.is_gpu()
    }

    /// How many operations they have finished on it.
    pub fn kernel_operations(&self) -> usize {
        self.jobs.finished()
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
        if let Processor::StandIn(_) = self.processor {
            return "a stand-in for a GPU".into();
        }
        if self.is_gpu() {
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
        if let Some(gatherer) = &self.gatherer {
            return (Some(Gatherer::watch), Rc::as_ptr(gatherer).cast_mut().cast());
        }
        let jobs = Rc::as_ptr(&self.jobs).cast_mut().cast();
        (self.has_kernels().then_some(kernel::adopt_before_running), jobs)
    }
}
