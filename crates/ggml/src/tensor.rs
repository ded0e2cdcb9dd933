//! The tensors and operations that a graph is made of.
//!
//! A tensor is a matrix with one row per position. Shapes that do not fit abort the process.

use std::{cell::RefCell, ptr};

use llama_cpp_sys_2 as sys;

use crate::{Device, Error, Storage, Weights, kernel};

/// The sizes of head that ggml has tensor-core attention for. Most others abort on a GPU.
const TENSOR_CORE_HEADS: [usize; 6] = [64, 80, 96, 112, 128, 256];

/// Gives a graph its inputs and weights, while it is being built.
pub struct Builder<'b> {
    pub(crate) context: *mut sys::ggml_context,
    pub(crate) device: &'b Device,
    pub(crate) weights: &'b Weights,
    pub(crate) inputs: RefCell<Vec<*mut sys::ggml_tensor>>,
    /// Each weight that the graph uses, with its offset in the bytes.
    pub(crate) used: RefCell<Vec<(*mut sys::ggml_tensor, usize)>>,
}

/// A weight, an input or the result of an operation.
#[derive(Clone, Copy)]
pub struct Tensor<'b> {
    pub(crate) raw: *mut sys::ggml_tensor,
    builder: &'b Builder<'b>,
}

impl Builder<'_> {
    /// The graph's next input.
    pub fn input(&self, columns: usize, rows: usize) -> Tensor<'_> {
        let input = self.matrix(Storage::F32, columns, rows);
        self.inputs.borrow_mut().push(input.raw);
        input
    }

    /// The weight of this name.
    pub fn weight(&self, name: &str) -> Result<Tensor<'_>, Error> {
        let entry = self.weights.tensors.iter().find(|entry| entry.name == name);
        let entry = entry.ok_or_else(|| Error::NoTensor(name.into()))?;
        let weight = self.matrix(entry.storage, entry.columns, entry.rows);
        self.used.borrow_mut().push((weight.raw, entry.offset as usize));
        Ok(weight)
    }

    fn matrix(&self, storage: Storage, columns: usize, rows: usize) -> Tensor<'_> {
        // SAFETY: the context outlives the builder.
        let raw = unsafe {
            sys::ggml_new_tensor_2d(self.context, storage.0, columns as i64, rows as i64)
        };
        Tensor { raw, builder: self }
    }
}

/// Adds a node to the graph that `$tensor` belongs to.
macro_rules! node {
    ($tensor:expr, $operation:ident($($argument:expr),*)) => {{
        // SAFETY: every operand is kept live by `'b`; ggml checks the shapes, and touches no data.
        let raw = unsafe { sys::$operation($tensor.builder.context, $($argument),*) };
        Tensor { raw, ..$tensor }
    }};
}

impl<'b> Tensor<'b> {
    /// The builder of its graph.
    pub fn builder(self) -> &'b Builder<'b> {
        self.builder
    }

    fn fields(self) -> sys::ggml_tensor {
        // SAFETY: the context that holds the tensor is borrowed.
        unsafe { *self.raw }
    }

    /// Numbers in a row.
    pub fn columns(self) -> usize {
        self.fields().ne[0] as usize
    }

    /// Positions, or a weight's outputs.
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
    pub fn matmul(self, weight: Self) -> Self {
        let product = node!(self, ggml_mul_mat(weight.raw, self.raw));
        if self.builder.device.is_gpu() && weight.fields().type_ == sys::GGML_TYPE_F16 {
            // SAFETY: the node is live. Left alone, cuBLAS sums in halves, which can overflow.
            unsafe { sys::ggml_prec_set_acc(product.raw, sys::GGML_PREC_F32) };
        }
        product.with_kernel()
    }

    /// Gives each row zero mean and unit variance.
    pub fn layer_norm(self, epsilon: f32) -> Self {
        node!(self, ggml_norm(self.raw, epsilon))
    }

    /// The exact GELU, not the tanh form.
    pub fn gelu(self) -> Self {
        node!(self, ggml_gelu_erf(self.raw)).with_kernel()
    }

    /// These rows, then those of `other`.
    pub fn concat_rows(self, other: Self) -> Self {
        node!(self, ggml_concat(self.raw, other.raw, 1))
    }

    /// These columns, then those of `other`.
    pub fn concat_columns(self, other: Self) -> Self {
        node!(self, ggml_concat(self.raw, other.raw, 0))
    }

    /// Appends zero columns up to `columns`.
    pub fn pad_columns(self, columns: usize) -> Self {
        match (columns - self.columns()) as i32 {
            0 => self,
            extra => node!(self, ggml_pad(self.raw, extra, 0, 0, 0)),
        }
    }

    /// A copy of the last `rows` rows.
    pub fn last_rows(self, rows: usize) -> Self {
        let sys::ggml_tensor { ne: [columns, ..], nb: [_, stride, ..], .. } = self.fields();
        let start = (self.rows() - rows) * stride;
        let view = node!(self, ggml_view_2d(self.raw, columns, rows as i64, stride, start));
        node!(self, ggml_cont(view.raw))
    }

    /// Unmasked flash attention over rows that each hold all queries, all keys and all values.
    pub fn self_attention(self, heads: usize) -> Self {
        self.attention(heads, self.builder.device.is_gpu())
            .with_kernel()
            .merge_heads(self.columns() / 3)
    }

    /// Unmasked attention of these queries to rows that each hold all keys and all values. It is
    /// written out, which any device can run, and which suits a few queries.
    pub fn cross_attention(self, keys_and_values: Self, heads: usize) -> Self {
        let (width, size) = (self.columns(), self.columns() / heads);
        let by_head = |from: Self, first_column: usize| {
            node!(self, ggml_cont(from.split_heads(first_column, size, heads).raw))
        };
        let scores =
            node!(self, ggml_mul_mat(by_head(keys_and_values, 0).raw, by_head(self, 0).raw));
        let scale = (size as f32).sqrt().recip();
        let shares = node!(self, ggml_soft_max_ext(scores.raw, ptr::null_mut(), scale, 0.0));
        let values = node!(self, ggml_transpose(by_head(keys_and_values, width).raw));
        let values = node!(self, ggml_cont(values.raw));
        let mixed = node!(self, ggml_mul_mat(values.raw, shares.raw));
        let by_row = node!(self, ggml_permute(mixed.raw, 0, 2, 1, 3));
        node!(self, ggml_cont_2d(by_row.raw, width as i64, self.rows() as i64))
    }

    /// Tensor cores take halves, and heads of a few sizes only. Zeros in a head change no sum.
    pub(crate) fn attention(self, heads: usize, for_tensor_cores: bool) -> Self {
        let width = self.columns() / 3;
        let size = width / heads;
        let [mut queries, mut keys, mut values] =
            [0, 1, 2].map(|part| self.split_heads(part * width, size, heads));
        if for_tensor_cores {
            let room = TENSOR_CORE_HEADS.into_iter().find(|&room| room >= size).unwrap_or(size);
            queries = queries.pad_columns(room);
            [keys, values] = [keys, values]
                .map(|part| node!(self, ggml_cast(part.pad_columns(room).raw, sys::GGML_TYPE_F16)));
        }
        let scale = (size as f32).sqrt().recip();
        let mask = ptr::null_mut();
        node!(self, ggml_flash_attn_ext(queries.raw, keys.raw, values.raw, mask, scale, 0.0, 0.0))
    }

    /// A view of the columns from `first_column` on, as a matrix of `size` columns for each head.
    fn split_heads(self, first_column: usize, size: usize, heads: usize) -> Self {
        let sys::ggml_tensor { ne: [_, rows, ..], nb: [value, stride, ..], .. } = self.fields();
        let (head_bytes, start) = (size * value, first_column * value);
        let [size, heads] = [size, heads].map(|count| count as i64);
        node!(self, ggml_view_3d(self.raw, size, rows, heads, stride, head_bytes, start))
    }

    /// The result of `attention` as a matrix again, of the `width` that went in.
    pub(crate) fn merge_heads(self, width: usize) -> Self {
        let sys::ggml_tensor { ne: [room, heads, rows, _], nb, .. } = self.fields();
        let size = width as i64 / heads;
        if size == room {
            return node!(self, ggml_reshape_2d(self.raw, width as i64, rows));
        }
        let unpadded = node!(self, ggml_view_3d(self.raw, size, heads, rows, nb[1], nb[2], 0));
        node!(self, ggml_cont_2d(unpadded.raw, width as i64, rows))
    }

    /// Hands the operation to our own kernel, if there is one for it.
    fn with_kernel(self) -> Self {
        if self.builder.device.has_kernels() {
            // SAFETY: the node is live and not running, and its graph keeps the device.
            unsafe { kernel::adopt(self.raw, &self.builder.device.jobs) };
        }
        self
    }
}
