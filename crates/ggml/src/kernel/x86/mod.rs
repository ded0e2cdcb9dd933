//! The operations, once for each width of x86's vectors.
//!
//! Every build compiles both sets, so that neither can break unseen, and uses the one for its own
//! processor. The other is never called.

#![allow(clippy::duplicate_mod, reason = "the same source, over different vectors")]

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

/// Runs the body for each pair of indices below two constants, unrolled. They are at most 16 and 2.
macro_rules! each {
    ($token:ident in $tokens:ident, $panel:ident in $panels:ident => $body:expr) => {
        unrolled!($token in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] => {
            unrolled!($panel in [0, 1] => if $token < $tokens && $panel < $panels { $body })
        })
    };
}

#[path = "."]
mod avx2 {
    pub mod operations;
    #[path = "avx2.rs"]
    mod vector;
}

#[path = "."]
mod avx512 {
    pub mod operations;
    #[path = "avx512.rs"]
    mod vector;
}

use llama_cpp_sys_2 as sys;

use super::operation::Operation;

/// Our operation for this node, if we have one.
pub fn replacement(node: &sys::ggml_tensor) -> Option<Operation> {
    match cfg!(target_feature = "avx512vnni") {
        true => avx512::operations::replacement(node),
        false => avx2::operations::replacement(node),
    }
}
