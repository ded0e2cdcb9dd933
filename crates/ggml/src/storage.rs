//! The number formats that tensors are stored in.

use std::{fmt, ptr};

use llama_cpp_sys_2 as sys;

use crate::ffi::owned_string;

/// A ggml tensor type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Storage(pub(crate) sys::ggml_type);

#[allow(missing_docs)]
impl Storage {
    pub const BYTES: Self = Self(sys::GGML_TYPE_I8);
    pub const F32: Self = Self(sys::GGML_TYPE_F32);
    pub const F16: Self = Self(sys::GGML_TYPE_F16);
    pub const Q8_0: Self = Self(sys::GGML_TYPE_Q8_0);
    pub const Q6_K: Self = Self(sys::GGML_TYPE_Q6_K);
    pub const Q5_K: Self = Self(sys::GGML_TYPE_Q5_K);
    pub const Q5_1: Self = Self(sys::GGML_TYPE_Q5_1);
    pub const Q5_0: Self = Self(sys::GGML_TYPE_Q5_0);
    pub const Q4_K: Self = Self(sys::GGML_TYPE_Q4_K);
    pub const Q4_0: Self = Self(sys::GGML_TYPE_Q4_0);
    pub const IQ4_XS: Self = Self(sys::GGML_TYPE_IQ4_XS);
    pub const IQ4_NL: Self = Self(sys::GGML_TYPE_IQ4_NL);
    pub const Q3_K: Self = Self(sys::GGML_TYPE_Q3_K);

    /// Whether a row of this length is a whole number of blocks.
    pub fn fits(self, columns: usize) -> bool {
        // SAFETY: a table look-up, and every `Storage` is a valid type.
        columns.is_multiple_of(unsafe { sys::ggml_blck_size(self.0) } as usize)
    }

    pub fn row_bytes(self, columns: usize) -> usize {
        assert!(self.fits(columns), "{columns} columns do not fit {self}");
        // SAFETY: as in `fits`.
        unsafe { sys::ggml_row_size(self.0, columns as i64) }
    }

    /// Stores one row of finite values.
    pub fn encode_row(self, values: &[f32], encoded: &mut [u8]) {
        self.encode_weighted_row(values, None, encoded);
    }

    /// The same, with the most care for the columns of most `importance`.
    pub fn encode_weighted_row(
        self,
        values: &[f32],
        importance: Option<&[f32]>,
        encoded: &mut [u8],
    ) {
        assert!(importance.is_none_or(|importance| importance.len() == values.len()));
        let importance = importance.map_or(ptr::null(), <[f32]>::as_ptr);
        assert_eq!(encoded.len(), self.row_bytes(values.len()));
        let target = encoded.as_mut_ptr().cast();
        let columns = values.len() as i64;
        // SAFETY: the lengths were just checked, and each of our types can do without importance.
        unsafe {
            sys::ggml_quantize_chunk(self.0, values.as_ptr(), target, 0, 1, columns, importance);
        }
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: every valid type has a static name.
        formatter.pad(&unsafe { owned_string(sys::ggml_type_name(self.0)) }.to_uppercase())
    }
}
