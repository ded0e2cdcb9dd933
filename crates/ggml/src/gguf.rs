//! Reads and writes a GGUF file's header. Tensor data is left to the caller.

use std::{path::Path, ptr};

use llama_cpp_sys_2 as sys;

use crate::{
    Storage,
    ffi::{Owned, c_path, c_string, new_context, owned_string},
    log,
};

/// Tensor data starts at multiples of this, which is GGUF's default.
pub const ALIGNMENT: u64 = 32;

/// A tensor's entry in the header.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Entry {
    pub name: String,
    pub storage: Storage,
    pub columns: usize,
    pub rows: usize,
    /// From the start of the file.
    pub offset: u64,
    pub bytes: u64,
}

/// A value of metadata.
#[allow(missing_docs)]
pub enum Value<'a> {
    Bool(bool),
    U32(u32),
    F32(f32),
    Text(&'a str),
    I32s(&'a [i32]),
    F32s(&'a [f32]),
    Texts(&'a [String]),
}

/// Metadata and the list of tensors.
pub struct Header(Owned<sys::gguf_context>);

impl Header {
    /// A header that holds only the name of the model's architecture.
    pub fn new(architecture: &str) -> Self {
        // SAFETY: the new context is ours.
        let raw = unsafe { Owned::new(sys::gguf_init_empty(), sys::gguf_free) };
        let mut header = Self(raw.expect("out of memory"));
        header.set("general.architecture", Value::Text(architecture));
        header
    }

    /// Reads a file's header, or gives ggml's reason.
    pub fn read(path: &Path) -> Result<Self, String> {
        log::capture();
        let path = c_path(path)?;
        let params = sys::gguf_init_params { no_alloc: true, ctx: ptr::null_mut() };
        // SAFETY: the path is a C string, and the new context is ours.
        unsafe { Owned::new(sys::gguf_init_from_file(path.as_ptr(), params), sys::gguf_free) }
            .map(Self)
            .ok_or_else(log::take_errors)
    }

    /// The key's index if it has this type: the getters abort on any other.
    fn find(&self, key: &str, kind: sys::gguf_type) -> Option<i64> {
        // SAFETY: the context is live, and the index is used only when it was found.
        unsafe {
            let index = sys::gguf_find_key(self.0.raw(), c_string(key).as_ptr());
            (index >= 0 && sys::gguf_get_kv_type(self.0.raw(), index) == kind).then_some(index)
        }
    }

    /// A number, if the key holds one.
    pub fn u32(&self, key: &str) -> Option<u32> {
        let index = self.find(key, sys::GGUF_TYPE_UINT32)?;
        // SAFETY: `find` checked the index and type.
        Some(unsafe { sys::gguf_get_val_u32(self.0.raw(), index) })
    }

    /// A text, if the key holds one.
    pub fn string(&self, key: &str) -> Option<String> {
        let index = self.find(key, sys::GGUF_TYPE_STRING)?;
        // SAFETY: `find` checked the index and type.
        Some(unsafe { owned_string(sys::gguf_get_val_str(self.0.raw(), index)) })
    }

    /// A list of texts, if the key holds one.
    pub fn strings(&self, key: &str) -> Option<Vec<String>> {
        let header = self.0.raw();
        let index = self.find(key, sys::GGUF_TYPE_ARRAY)?;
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
        let header = self.0.raw();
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

    /// Adds or replaces a key.
    pub fn set(&mut self, key: &str, value: Value) {
        let header = self.0.raw();
        let key = c_string(key);
        let key = key.as_ptr();
        // SAFETY: the context is live and copies all that it is given; each array has its own type.
        unsafe {
            let numbers =
                |kind, data, count| sys::gguf_set_arr_data(header, key, kind, data, count);
            match value {
                Value::Bool(value) => sys::gguf_set_val_bool(header, key, value),
                Value::U32(value) => sys::gguf_set_val_u32(header, key, value),
                Value::F32(value) => sys::gguf_set_val_f32(header, key, value),
                Value::Text(text) => sys::gguf_set_val_str(header, key, c_string(text).as_ptr()),
                Value::I32s(all) => numbers(sys::GGUF_TYPE_INT32, all.as_ptr().cast(), all.len()),
                Value::F32s(all) => numbers(sys::GGUF_TYPE_FLOAT32, all.as_ptr().cast(), all.len()),
                Value::Texts(all) => {
                    let texts: Vec<_> = all.iter().map(|text| c_string(text)).collect();
                    let mut pointers: Vec<_> = texts.iter().map(|text| text.as_ptr()).collect();
                    sys::gguf_set_arr_str(header, key, pointers.as_mut_ptr(), all.len());
                }
            }
        }
    }

    /// Lists a tensor, whose data follows that of the one before. `shape` starts with columns.
    pub fn add_tensor(&mut self, name: &str, storage: Storage, shape: [usize; 4]) {
        let context = new_context(1);
        let shape = shape.map(|size| size as i64);
        // SAFETY: the context has room for the tensor, and the header copies it.
        unsafe {
            let tensor = sys::ggml_new_tensor(context.raw(), storage.0, 4, shape.as_ptr());
            sys::ggml_set_name(tensor, c_string(name).as_ptr());
            sys::gguf_add_tensor(self.0.raw(), tensor);
        }
    }

    /// The header as it is written, padded up to the first tensor.
    pub fn to_bytes(&self) -> Vec<u8> {
        // SAFETY: the buffer has the size that ggml asks for.
        unsafe {
            let mut bytes = vec![0u8; sys::gguf_get_meta_size(self.0.raw())];
            sys::gguf_get_meta_data(self.0.raw(), bytes.as_mut_ptr().cast());
            bytes
        }
    }
}
