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
    owned_string,
    storage::Storage,
};
use crate::ModelError;

/// The sizes of head that ggml has tensor-core attention for. Most others abort on a GPU.
const TENSOR_CORE_HEADS: [usize; 6] = [64, 80, 96, 112, 128, 256];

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
        let product = node!(self, ggml_mul_mat(weight.raw, self.raw));
        if Device::IS_GPU && weight.fields().type_ == sys::GGML_TYPE_F16 {
            // SAFETY: the node is live. Left alone, cuBLAS sums in halves, which can overflow.
            unsafe { sys::ggml_prec_set_acc(product.raw, sys::GGML_PREC_F32) };
        }
        product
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
        self.attention(heads, Device::IS_GPU)
    }

    /// Tensor cores take halves, and heads of a few sizes only. Zeros in a head change no sum.
    fn attention(self, heads: usize, for_tensor_cores: bool) -> Self {
        let (width, rows) = (self.columns() / 3, self.rows() as i64);
        let (size, stride) = (width / heads, self.fields().nb[1]);
        let [mut queries, mut keys, mut values] = [0, 1, 2].map(|part| {
            let (head_bytes, start) = (size * size_of::<f32>(), part * width * size_of::<f32>());
            let (size, heads) = (size as i64, heads as i64);
            node!(self, ggml_view_3d(self.raw, size, rows, heads, stride, head_bytes, start))
        });
        if for_tensor_cores {
            let room = TENSOR_CORE_HEADS.into_iter().find(|&room| room >= size).unwrap_or(size);
            queries = queries.padded(room);
            [keys, values] = [keys, values]
                .map(|part| node!(self, ggml_cast(part.padded(room).raw, sys::GGML_TYPE_F16)));
        }
        let (scale, mask) = ((size as f32).sqrt().recip(), ptr::null_mut());
        node!(self, ggml_flash_attn_ext(queries.raw, keys.raw, values.raw, mask, scale, 0.0, 0.0))
    }

    /// The result of `self_attention` as a matrix again, of the `width` that went in.
    pub fn joined_heads(self, width: usize) -> Self {
        let sys::ggml_tensor { ne: [room, heads, rows, _], nb, .. } = self.fields();
        let size = width as i64 / heads;
        if size == room {
            return node!(self, ggml_reshape_2d(self.raw, width as i64, rows));
        }
        let unpadded = node!(self, ggml_view_3d(self.raw, size, heads, rows, nb[1], nb[2], 0));
        node!(self, ggml_cont_2d(unpadded.raw, width as i64, rows))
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
    /// `context` outlives the runner, as `file` does on a CPU, and each weight lies within `file`.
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
            for index in 0..sys::ggml_graph_n_nodes(runner.graph) {
                let node = sys::ggml_graph_node(runner.graph, index);
                if !sys::ggml_backend_supports_op(runner.backend, node) {
                    return Err(ModelError::Unsupported(owned_string(sys::ggml_op_desc(node))));
                }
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

#[cfg(all(test, not(feature = "cuda")))]
mod tests {
    use super::*;

    #[test]
    fn attention_laid_out_for_a_gpu_gives_the_plain_result() {
        let device = Device::open(1, Heartbeat(Box::new(|| {}))).unwrap();
        // The demo model's heads, DINOv2's and SigLIP's.
        for (size, room) in [(32, 64), (64, 64), (72, 80)] {
            let (context, width, rows) = (Context::new(32), 3 * size, 21);
            let input = context.matrix(Storage::F32, 3 * width, rows);
            let attended = [false, true].map(|is_for_gpu| input.attention(3, is_for_gpu));
            assert_eq!(attended.map(Tensor::columns), [size, room]);
            let outputs = attended.map(|heads| heads.joined_heads(width));
            let file = memmap2::MmapMut::map_anon(64).unwrap();
            // SAFETY: the context and the file outlive the runner, and there are no weights.
            let mut runner =
                unsafe { Runner::new(&device, &context, &file, &[], &[input], &outputs) }.unwrap();
            let noise = (0..3 * width * rows).map(|at| 2.0 * ((at * at) as f64).sin() as f32);
            runner.run(&[noise.collect()]).unwrap();
            let (plain, padded) = (runner.output(0), runner.output(1));
            assert_eq!(padded.len(), width * rows);
            assert!(plain.iter().any(|value| value.abs() > 1.0));
            assert!(plain.iter().zip(padded).all(|(plain, padded)| (plain - padded).abs() < 0.02));
        }
    }
}
