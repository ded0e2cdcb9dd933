//! The operations for x86's vectors, and the nodes that each can stand in for.

/// An array with the expression's value at each index. `array::map` and loops are not reliably
/// unrolled, and then vectors that belong in registers go through memory.
macro_rules! unrolled {
    ($name:ident in [$($index:literal),*] => $value:expr) => {
        [$({
            let $name: usize = $index;
            $value
        }),*]
    };
}

mod attention;
mod floats;
mod formats;
mod gelu;
#[cfg(target_feature = "avx512vnni")]
mod half_product;
mod product;
#[cfg_attr(target_feature = "avx512vnni", path = "avx512.rs")]
#[cfg_attr(not(target_feature = "avx512vnni"), path = "avx2.rs")]
mod vector;

use llama_cpp_sys_2 as sys;

use super::{Jobs, Operation};
use vector::LANES;

/// Our operation for this node, if we have one.
pub fn replacement(node: &sys::ggml_tensor) -> Option<Operation> {
    // SAFETY: a live node's sources are live or null.
    let source = |index: usize| unsafe { node.src[index].as_ref() };
    match node.op {
        sys::GGML_OP_MUL_MAT => product::replacement(source(0)?, source(1)?),
        sys::GGML_OP_FLASH_ATTN_EXT => attention::replacement(node),
        sys::GGML_OP_UNARY => gelu::replacement(node, source(0)?),
        _ => None,
    }
}

/// Whether a tensor is a plain matrix with no gaps.
fn is_dense_matrix(tensor: &sys::ggml_tensor) -> bool {
    // SAFETY: it only reads the tensor's shape.
    tensor.ne[2] == 1 && tensor.ne[3] == 1 && unsafe { sys::ggml_is_contiguous(tensor) }
}
