//! Gathers an importance matrix: how strongly each column of each weight is driven.

use std::{cell::RefCell, collections::HashMap, ffi::c_void, rc::Rc};

use llama_cpp_sys_2 as sys;

use crate::{
    ffi::owned_string,
    kernel::{self, Jobs},
};

/// For each weight by name, the mean square of the input that meets each of its columns.
pub type Importance = HashMap<String, Vec<f32>>;

/// Watches the products of a language model's layers.
pub struct Gatherer {
    /// By weight: each column's sum of squares, and the rows summed.
    pub sums: RefCell<HashMap<String, (Vec<f64>, usize)>>,
    /// Present if our kernels are in use.
    pub jobs: Option<Rc<Jobs>>,
}

impl Gatherer {
    pub fn importance(&self) -> Importance {
        let mean = |(sums, rows): &(Vec<f64>, usize)| {
            sums.iter().map(|sum| (sum / *rows as f64) as f32).collect()
        };
        self.sums.borrow().iter().map(|(name, sums)| (name.clone(), mean(sums))).collect()
    }

    fn add(&self, weight: String, columns: usize, input: &[f32]) {
        let mut all = self.sums.borrow_mut();
        let (sums, rows) = all.entry(weight).or_insert_with(|| (vec![0.0; columns], 0));
        for row in input.chunks_exact(columns) {
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += f64::from(value * value));
            *rows += 1;
        }
    }

    /// llama.cpp's evaluation callback. It is asked before each node whether to be called after it.
    ///
    /// # Safety
    /// `gatherer` points to a `Gatherer`; otherwise as for [`kernel::adopt`].
    pub unsafe extern "C" fn watch(
        node: *mut sys::ggml_tensor,
        before: bool,
        gatherer: *mut c_void,
    ) -> bool {
        // SAFETY: the caller's promise. A product has two live sources, and just the input's own
        // bytes are read, once they have been computed.
        unsafe {
            let gatherer = &*gatherer.cast::<Self>();
            if let Some(jobs) = gatherer.jobs.as_ref().filter(|_| before) {
                kernel::adopt(node, jobs);
            }
            let [weight, input, ..] = (*node).src;
            if ![sys::GGML_OP_MUL_MAT, sys::GGML_OP_CUSTOM].contains(&(*node).op) || input.is_null()
            {
                return !before;
            }
            let name = owned_string(sys::ggml_get_name(weight));
            let is_wanted = name.starts_with("blk.")
                && (*input).type_ == sys::GGML_TYPE_F32
                && sys::ggml_is_contiguous(input)
                && sys::ggml_nelements(input) > 0;
            if is_wanted && !before {
                let mut values = vec![0f32; sys::ggml_nelements(input) as usize];
                let bytes = size_of_val(values.as_slice());
                sys::ggml_backend_tensor_get(input, values.as_mut_ptr().cast(), 0, bytes);
                gatherer.add(name, (*input).ne[0] as usize, &values);
            }
            is_wanted || !before
        }
    }
}
