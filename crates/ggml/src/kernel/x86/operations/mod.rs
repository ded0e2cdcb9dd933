//! The operations, and the nodes that each can stand in for.

mod activations;
mod attention;
mod floats;
mod formats;
mod gelu;
mod half_product;
mod panels;
mod product;

use llama_cpp_sys_2 as sys;

use super::vector;
use crate::kernel::operation::{Operation, source};

pub fn replacement(node: &sys::ggml_tensor) -> Option<Operation> {
    match node.op {
        sys::GGML_OP_MUL_MAT => product::replacement(source(node, 0)?, source(node, 1)?),
        sys::GGML_OP_FLASH_ATTN_EXT => attention::replacement(node),
        sys::GGML_OP_UNARY => gelu::replacement(node, source(node, 0)?),
        _ => None,
    }
}
