//! Reads and writes a GGUF file's header. Tensor data is left to the caller.

use std::{
    ffi::CStr,
    ptr::{self, NonNull},
};

use llama_cpp_sys_2 as sys;

use super::{c_string, graph::Context, log, owned_string, storage::Storage};

/// Tensor data starts at multiples of this, which is GGUF's default.
pub const ALIGNMENT: u64 = 32;

/// A tensor's entry in the header.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub storage: Storage,
    pub columns: usize,
    pub rows: usize,
    /// From the start of the file.
    pub offset: u64,
    pub bytes: u64,
}

/// Metadata and the list of tensors.
pub struct Header(NonNull<sys::gguf_context>);

impl Header {
    pub fn new() -> Self {
        // SAFETY: no precondition.
        Self(NonNull::new(unsafe { sys::gguf_init_empty() }).expect("out of memory"))
    }

    /// Reads a file's header.
    pub fn read(path: &CStr) -> Result<Self, String> {
        log::capture();
        let params = sys::gguf_init_params { no_alloc: true, ctx: ptr::null_mut() };
        // SAFETY: the path is a C string.
        let raw = unsafe { sys::gguf_init_from_file(path.as_ptr(), params) };
        NonNull::new(raw).map(Self).ok_or_else(log::take_errors)
    }

    /// The key's index if it has this type: the getters abort on any other.
    fn find(&self, key: &str, kind: sys::gguf_type) -> Option<i64> {
        // SAFETY: the context is live, and the index is used only when it was found.
        unsafe {
            let index = sys::gguf_find_key(self.0.as_ptr(), c_string(key).as_ptr());
            (index >= 0 && sys::gguf_get_kv_type(self.0.as_ptr(), index) == kind).then_some(index)
        }
    }

    pub fn u32(&self, key: &str) -> Option<u32> {
        let index = self.find(key, sys::GGUF_TYPE_UINT32)?;
        // SAFETY: `find` checked the index and type.
        Some(unsafe { sys::gguf_get_val_u32(self.0.as_ptr(), index) })
    }

    pub fn string(&self, key: &str) -> Option<String> {
        let index = self.find(key, sys::GGUF_TYPE_STRING)?;
        // SAFETY: `find` checked the index and type.
        Some(unsafe { owned_string(sys::gguf_get_val_str(self.0.as_ptr(), index)) })
    }

    pub fn strings(&self, key: &str) -> Option<Vec<String>> {
        let (header, index) = (self.0.as_ptr(), self.find(key, sys::GGUF_TYPE_ARRAY)?);
        // SAFETY: it is an array, and is read only if of strings and within its length.
        unsafe {
            (sys::gguf_get_arr_type(header, index) == sys::GGUF_TYPE_STRING).then(|| {
                (0..sys::gguf_get_arr_n(header, index))
                    .map(|item| owned_string(sys::gguf_get_arr_str(header, index, item)))
                    .collect()
            })
        }
    }

    /// The tensors of a parsed header.
    pub fn tensors(&self) -> Vec<Entry> {
        let header = self.0.as_ptr();
        // SAFETY: indices stay below the count, and a shape always has four dimensions.
        unsafe {
            let data = sys::gguf_get_data_offset(header) as u64;
            let entry = |index| {
                let shape = sys::gguf_get_tensor_ne(header, index).cast::<[i64; 4]>().read();
                Entry {
                    name: owned_string(sys::gguf_get_tensor_name(header, index)),
                    storage: Storage(sys::gguf_get_tensor_type(header, index)),
                    columns: shape[0] as usize,
                    rows: shape[1..].iter().product::<i64>() as usize,
                    offset: data + sys::gguf_get_tensor_offset(header, index) as u64,
                    bytes: sys::gguf_get_tensor_size(header, index) as u64,
                }
            };
            (0..sys::gguf_get_n_tensors(header)).map(entry).collect()
        }
    }

    pub fn set_u32(&mut self, key: &str, value: u32) {
        // SAFETY: the context is live and copies the key.
        unsafe { sys::gguf_set_val_u32(self.0.as_ptr(), c_string(key).as_ptr(), value) }
    }

    pub fn set_f32(&mut self, key: &str, value: f32) {
        // SAFETY: the context is live and copies the key.
        unsafe { sys::gguf_set_val_f32(self.0.as_ptr(), c_string(key).as_ptr(), value) }
    }

    pub fn set_bool(&mut self, key: &str, value: bool) {
        // SAFETY: the context is live and copies the key.
        unsafe { sys::gguf_set_val_bool(self.0.as_ptr(), c_string(key).as_ptr(), value) }
    }

    pub fn set_i32s(&mut self, key: &str, values: &[i32]) {
        // SAFETY: the type is that of the values.
        unsafe { self.set_numbers(key, sys::GGUF_TYPE_INT32, values) }
    }

    pub fn set_f32s(&mut self, key: &str, values: &[f32]) {
        // SAFETY: the type is that of the values.
        unsafe { self.set_numbers(key, sys::GGUF_TYPE_FLOAT32, values) }
    }

    /// # Safety
    /// `kind` is the type of `T`.
    unsafe fn set_numbers<T>(&mut self, key: &str, kind: sys::gguf_type, values: &[T]) {
        let (key, data) = (c_string(key), values.as_ptr().cast());
        // SAFETY: the caller's promise; the context is live and copies the key and the values.
        unsafe { sys::gguf_set_arr_data(self.0.as_ptr(), key.as_ptr(), kind, data, values.len()) }
    }

    pub fn set_string(&mut self, key: &str, value: &str) {
        let (key, value) = (c_string(key), c_string(value));
        // SAFETY: the context is live and copies both strings.
        unsafe { sys::gguf_set_val_str(self.0.as_ptr(), key.as_ptr(), value.as_ptr()) }
    }

    pub fn set_strings(&mut self, key: &str, values: &[String]) {
        let (key, values) = (c_string(key), values.iter().map(|v| c_string(v)).collect::<Vec<_>>());
        let mut pointers: Vec<_> = values.iter().map(|value| value.as_ptr()).collect();
        let count = pointers.len();
        // SAFETY: the strings outlive the call, which copies them.
        unsafe {
            sys::gguf_set_arr_str(self.0.as_ptr(), key.as_ptr(), pointers.as_mut_ptr(), count)
        }
    }

    /// Lists a tensor, whose data follows that of the one before.
    pub fn add_tensor(&mut self, name: &str, storage: Storage, columns: usize, rows: usize) {
        self.add_shaped(name, storage, [columns, rows, 1, 1]);
    }

    /// The same for any shape, with the innermost dimension first.
    pub fn add_shaped(&mut self, name: &str, storage: Storage, shape: [usize; 4]) {
        let (context, shape) = (Context::new(1), shape.map(|size| size as i64));
        // SAFETY: the context has room for the tensor, and the header copies it.
        unsafe {
            let tensor = sys::ggml_new_tensor(context.raw(), storage.0, 4, shape.as_ptr());
            sys::ggml_set_name(tensor, c_string(name).as_ptr());
            sys::gguf_add_tensor(self.0.as_ptr(), tensor);
        }
    }

    /// The header as it is written, padded up to the first tensor.
    pub fn to_bytes(&self) -> Vec<u8> {
        // SAFETY: the buffer has the size that ggml asks for.
        unsafe {
            let mut bytes = vec![0u8; sys::gguf_get_meta_size(self.0.as_ptr())];
            sys::gguf_get_meta_data(self.0.as_ptr(), bytes.as_mut_ptr().cast());
            bytes
        }
    }
}

impl Drop for Header {
    fn drop(&mut self) {
        // SAFETY: we own the context.
        unsafe { sys::gguf_free(self.0.as_ptr()) }
    }
}
