//! Builds a ggml graph once and runs it many times.
//!
//! A tensor is a matrix with one row per position. Shapes that do not fit abort the process.

use std::{
    marker::PhantomData,
    ptr::{self, NonNull},
};

use llama_cpp_sys_2 as sys;

use super::{
    device::{Device, Heartbeat},
    storage::Storage,
};
use crate::ModelError;

/// Holds the descriptions of tensors, but not their data.
pub struct Context {
    raw: NonNull<sys::ggml_context>,
    capacity: usize,
}

/// A weight, an input or the result of an operation.
#[derive(Clone, Copy)]
pub struct Tensor<'c> {
    raw: *mut sys::ggml_tensor,
    context: *mut sys::ggml_context,
    lifetime: PhantomData<&'c Context>,
}

impl Context {
    /// Makes room for `capacity` tensors and a graph of them.
    pub fn new(capacity: usize) -> Self {
        // SAFETY: with no buffer given, ggml allocates its own.
        let raw = unsafe {
            sys::ggml_init(sys::ggml_init_params {
                mem_size: capacity * sys::ggml_tensor_overhead()
                    + sys::ggml_graph_overhead_custom(capacity, false),
                mem_buffer: ptr::null_mut(),
                no_alloc: true,
            })
        };
        Self { raw: NonNull::new(raw).expect("out of memory"), capacity }
    }

    pub fn raw(&self) -> *mut sys::ggml_context {
        self.raw.as_ptr()
    }

    pub fn matrix(&self, storage: Storage, columns: usize, rows: usize) -> Tensor<'_> {
        let context = self.raw();
        // SAFETY: the context is live.
        let raw =
            unsafe { sys::ggml_new_tensor_2d(context, storage.0, columns as i64, rows as i64) };
        Tensor { raw, context, lifetime: PhantomData }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: we own the context, and its tensors borrow it.
        unsafe { sys::ggml_free(self.raw()) }
    }
}

/// Adds a node to the graph that `$tensor` belongs to.
macro_rules! node {
    ($tensor:expr, $operation:ident($($argument:expr),*)) => {{
        // SAFETY: every operand is kept live by `'c`; ggml checks the shapes, and touches no data.
        let raw = unsafe { sys::$operation($tensor.context, $($argument),*) };
        Tensor { raw, ..$tensor }
    }};
}

impl Tensor<'_> {
    pub fn raw(self) -> *mut sys::ggml_tensor {
        self.raw
    }

    fn fields(self) -> sys::ggml_tensor {
        // SAFETY: the context that holds the tensor is borrowed.
        unsafe { *self.raw }
    }

    pub fn columns(self) -> usize {
        self.fields().ne[0] as usize
    }

    pub fn rows(self) -> usize {
        self.fields().ne[1] as usize
    }

    /// Adds `other`, repeating it over the rows if it has only one.
    pub fn plus(self, other: Self) -> Self {
        node!(self, ggml_add(self.raw, other.raw))
    }

    /// Multiplies element by element, repeating `other` as `plus` does.
    pub fn times(self, other: Self) -> Self {
        node!(self, ggml_mul(self.raw, other.raw))
    }

    /// A linear layer without its bias.
    pub fn through(self, weight: Self) -> Self {
        node!(self, ggml_mul_mat(weight.raw, self.raw))
    }

    /// Gives each row zero mean and unit variance.
    pub fn normalized(self, epsilon: f32) -> Self {
        node!(self, ggml_norm(self.raw, epsilon))
    }

    /// The exact GELU, not the tanh form.
    pub fn gelu(self) -> Self {
        node!(self, ggml_gelu_erf(self.raw))
    }

    /// These rows, then those of `other`.
    pub fn above(self, other: Self) -> Self {
        node!(self, ggml_concat(self.raw, other.raw, 1))
    }

    /// These columns, then those of `other`.
    pub fn beside(self, other: Self) -> Self {
        node!(self, ggml_concat(self.raw, other.raw, 0))
    }

    /// Appends zero columns up to `columns`.
    pub fn padded(self, columns: usize) -> Self {
        match (columns - self.columns()) as i32 {
            0 => self,
            extra => node!(self, ggml_pad(self.raw, extra, 0, 0, 0)),
        }
    }

    /// A copy of the last `rows` rows.
    pub fn last_rows(self, rows: usize) -> Self {
        let (fields, skipped) = (self.fields(), self.rows() - rows);
        let (columns, stride) = (fields.ne[0], fields.nb[1]);
        let view =
            node!(self, ggml_view_2d(self.raw, columns, rows as i64, stride, skipped * stride));
        node!(self, ggml_cont(view.raw))
    }

    /// Unmasked flash attention over rows that each hold all queries, all keys and all values.
    pub fn self_attention(self, heads: usize) -> Self {
        let (width, rows) = (self.columns() / 3, self.rows() as i64);
        let (size, stride) = (width / heads, self.fields().nb[1]);
        let [queries, mut keys, mut values] = [0, 1, 2].map(|part| {
            let (head_bytes, start) = (size * size_of::<f32>(), part * width * size_of::<f32>());
            let (size, heads) = (size as i64, heads as i64);
            node!(self, ggml_view_3d(self.raw, size, rows, heads, stride, head_bytes, start))
        });
        if Device::IS_GPU {
            // The tensor cores take halves.
            keys = node!(self, ggml_cast(keys.raw, sys::GGML_TYPE_F16));
            values = node!(self, ggml_cast(values.raw, sys::GGML_TYPE_F16));
        }
        let (scale, mask) = ((size as f32).sqrt().recip(), ptr::null_mut());
        node!(self, ggml_flash_attn_ext(queries.raw, keys.raw, values.raw, mask, scale, 0.0, 0.0))
    }

    /// The result of `self_attention` as a matrix again.
    pub fn joined_heads(self) -> Self {
        let [size, heads, rows, _] = self.fields().ne;
        node!(self, ggml_reshape_2d(self.raw, size * heads, rows))
    }
}

/// The memory and the backend that one graph runs with.
pub struct Runner {
    backend: sys::ggml_backend_t,
    allocator: sys::ggml_gallocr_t,
    weights: sys::ggml_backend_buffer_t,
    graph: *mut sys::ggml_cgraph,
    inputs: Vec<*mut sys::ggml_tensor>,
    outputs: Vec<*mut sys::ggml_tensor>,
    _device: Device,
}

impl Runner {
    /// Gives each weight its bytes, found at an offset in `file`, and plans the graph's memory.
    /// The CPU reads the weights where they lie; a GPU gets a copy.
    ///
    /// # Safety
    /// `context` and `file` outlive the runner, and each weight lies within `file`.
    pub unsafe fn new(
        device: &Device,
        context: &Context,
        file: &[u8],
        weights: &[(Tensor, usize)],
        inputs: &[Tensor],
        outputs: &[Tensor],
    ) -> Result<Self, ModelError> {
        // SAFETY: the tensors are live, `Drop` accepts null for what was never made, and nothing
        // writes to a weight, so lending the file as mutable is harmless.
        unsafe {
            let mut runner = Self {
                backend: sys::ggml_backend_dev_init(device.raw.as_ptr(), ptr::null()),
                allocator: ptr::null_mut(),
                weights: ptr::null_mut(),
                graph: sys::ggml_new_graph_custom(context.raw(), context.capacity, false),
                inputs: inputs.iter().map(|tensor| tensor.raw).collect(),
                outputs: outputs.iter().map(|tensor| tensor.raw).collect(),
                _device: device.clone(),
            };
            if runner.backend.is_null() {
                return Err(ModelError::backend("starting the device"));
            }
            let memory = sys::ggml_backend_get_default_buffer_type(runner.backend);
            if Device::IS_GPU {
                runner.upload(memory, file, weights)?;
            } else {
                sys::ggml_backend_cpu_set_n_threads(runner.backend, device.threads as i32);
                let data = device.heartbeat_data();
                sys::ggml_backend_cpu_set_abort_callback(
                    runner.backend,
                    Some(Heartbeat::beat),
                    data,
                );
                let start = file.as_ptr().cast_mut();
                runner.weights = sys::ggml_backend_cpu_buffer_from_ptr(start.cast(), file.len());
                for (weight, offset) in weights {
                    let address = start.add(*offset).cast();
                    sys::ggml_backend_tensor_alloc(runner.weights, weight.raw, address);
                }
            }
            runner.inputs.iter().for_each(|&input| sys::ggml_set_input(input));
            for &output in &runner.outputs {
                sys::ggml_set_output(output);
                sys::ggml_build_forward_expand(runner.graph, output);
            }
            runner.allocator = sys::ggml_gallocr_new(memory);
            if !sys::ggml_gallocr_alloc_graph(runner.allocator, runner.graph) {
                return Err(ModelError::backend("allocating the towers' working memory"));
            }
            Ok(runner)
        }
    }

    /// # Safety
    /// As for `new`.
    unsafe fn upload(
        &mut self,
        memory: sys::ggml_backend_buffer_type_t,
        file: &[u8],
        weights: &[(Tensor, usize)],
    ) -> Result<(), ModelError> {
        // SAFETY: the buffer has room for every weight at the device's alignment.
        unsafe {
            let alignment = sys::ggml_backend_buft_get_alignment(memory);
            let room = |(weight, _): &(Tensor, usize)| {
                sys::ggml_backend_buft_get_alloc_size(memory, weight.raw)
                    .next_multiple_of(alignment)
            };
            self.weights =
                sys::ggml_backend_buft_alloc_buffer(memory, weights.iter().map(room).sum());
            if self.weights.is_null() {
                return Err(ModelError::backend("copying the towers to the GPU"));
            }
            let usage = sys::GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
            sys::ggml_backend_buffer_set_usage(self.weights, usage);
            let mut placer = sys::ggml_tallocr_new(self.weights);
            for (weight, offset) in weights {
                let bytes = &file[*offset..][..sys::ggml_nbytes(weight.raw)];
                sys::ggml_tallocr_alloc(&mut placer, weight.raw);
                sys::ggml_backend_tensor_set(weight.raw, bytes.as_ptr().cast(), 0, bytes.len());
            }
        }
        Ok(())
    }

    /// Runs the graph on one slice of values for each input.
    pub fn run(&mut self, inputs: &[Vec<f32>]) -> Result<(), ModelError> {
        // SAFETY: the graph is allocated, and ggml checks that each write is within its tensor.
        let status = unsafe {
            for (&tensor, values) in self.inputs.iter().zip(inputs) {
                let bytes = size_of_val(values.as_slice());
                sys::ggml_backend_tensor_set(tensor, values.as_ptr().cast(), 0, bytes);
            }
            sys::ggml_backend_graph_compute(self.backend, self.graph)
        };
        match status {
            sys::GGML_STATUS_SUCCESS => Ok(()),
            _ => Err(ModelError::backend("running the towers")),
        }
    }

    /// An output of the last run.
    pub fn output(&self, index: usize) -> Vec<f32> {
        let tensor = self.outputs[index];
        // SAFETY: the tensor is allocated, and exactly the vector's bytes are read.
        unsafe {
            let mut values = vec![0f32; sys::ggml_nelements(tensor) as usize];
            let bytes = size_of_val(values.as_slice());
            sys::ggml_backend_tensor_get(tensor, values.as_mut_ptr().cast(), 0, bytes);
            values
        }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        // SAFETY: we own all three, and each call accepts null.
        unsafe {
            sys::ggml_gallocr_free(self.allocator);
            sys::ggml_backend_buffer_free(self.weights);
            sys::ggml_backend_free(self.backend);
        }
    }
}
