//! Builds a ggml graph once and runs it many times.

use std::{ptr, rc::Rc};

use llama_cpp_sys_2 as sys;
use memmap2::Mmap;

use crate::{
    Builder, Device, Error, Heartbeat, Tensor, Weights,
    ffi::{Owned, new_context, owned_string},
};

/// A graph and all that it runs with. Fields drop in order, and each may use those after it.
pub struct Graph {
    graph: *mut sys::ggml_cgraph,
    inputs: Vec<*mut sys::ggml_tensor>,
    outputs: Vec<*mut sys::ggml_tensor>,
    _allocator: Owned<sys::ggml_gallocr>,
    _weights: Owned<sys::ggml_backend_buffer>,
    backend: Owned<sys::ggml_backend>,
    _context: Owned<sys::ggml_context>,
    /// A GPU has its own copy, and on a Jetson that shares our memory.
    _bytes: Option<Rc<Mmap>>,
    _device: Device,
}

impl Graph {
    /// Builds the outputs that `define` returns, of at most `capacity` tensors, and their memory.
    pub fn build(
        device: &Device,
        weights: &Weights,
        capacity: usize,
        define: impl for<'b> FnOnce(&'b Builder<'b>) -> Result<Vec<Tensor<'b>>, Error>,
    ) -> Result<Self, Error> {
        let context = new_context(capacity);
        let builder = Builder {
            context: context.raw(),
            device,
            weights,
            inputs: Default::default(),
            used: Default::default(),
        };
        let outputs: Vec<_> = define(&builder)?.iter().map(|output| output.raw).collect();
        let inputs = builder.inputs.take();
        let backend = start_backend(device)?;
        // SAFETY: the tensors are live, and `Self` keeps all that the graph points into.
        unsafe {
            let memory = sys::ggml_backend_get_default_buffer_type(backend.raw());
            let buffer = place_weights(&builder, memory)?;
            let graph = sys::ggml_new_graph_custom(context.raw(), capacity, false);
            inputs.iter().for_each(|&input| sys::ggml_set_input(input));
            for &output in &outputs {
                sys::ggml_set_output(output);
                sys::ggml_build_forward_expand(graph, output);
            }
            for index in 0..sys::ggml_graph_n_nodes(graph) {
                let node = sys::ggml_graph_node(graph, index);
                if !sys::ggml_backend_supports_op(backend.raw(), node) {
                    return Err(Error::Unsupported(owned_string(sys::ggml_op_desc(node))));
                }
            }
            let allocator = Owned::new(sys::ggml_gallocr_new(memory), sys::ggml_gallocr_free)
                .filter(|allocator| sys::ggml_gallocr_alloc_graph(allocator.raw(), graph))
                .ok_or_else(|| Error::logged("allocating the towers' working memory"))?;
            Ok(Self {
                graph,
                inputs,
                outputs,
                _allocator: allocator,
                _weights: buffer,
                backend,
                _context: context,
                _bytes: (!device.is_gpu()).then(|| weights.bytes.clone()),
                _device: device.clone(),
            })
        }
    }

    /// Runs the graph on one slice of values for each input.
    pub fn run(&mut self, inputs: &[Vec<f32>]) -> Result<(), Error> {
        // SAFETY: the graph is allocated, and ggml checks that each write is within its tensor.
        let status = unsafe {
            for (&tensor, values) in self.inputs.iter().zip(inputs) {
                let bytes = size_of_val(values.as_slice());
                sys::ggml_backend_tensor_set(tensor, values.as_ptr().cast(), 0, bytes);
            }
            sys::ggml_backend_graph_compute(self.backend.raw(), self.graph)
        };
        match status {
            sys::GGML_STATUS_SUCCESS => Ok(()),
            _ => Err(Error::logged("running the towers")),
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

fn start_backend(device: &Device) -> Result<Owned<sys::ggml_backend>, Error> {
    // SAFETY: the result is checked, and the graph that keeps it keeps the device's heartbeat too.
    unsafe {
        let raw = sys::ggml_backend_dev_init(device.raw.as_ptr(), ptr::null());
        let backend = Owned::new(raw, sys::ggml_backend_free)
            .ok_or_else(|| Error::logged("starting the device"))?;
        if !device.is_gpu() {
            let heartbeat = device.heartbeat_data();
            sys::ggml_backend_cpu_set_n_threads(raw, device.threads as i32);
            sys::ggml_backend_cpu_set_abort_callback(raw, Some(Heartbeat::beat), heartbeat);
        }
        Ok(backend)
    }
}

/// Gives each weight its bytes. The CPU reads them where they lie; a GPU gets a copy in `memory`.
///
/// # Safety
/// `memory` is a live backend's, and on a CPU the bytes outlive the result.
unsafe fn place_weights(
    builder: &Builder,
    memory: sys::ggml_backend_buffer_type_t,
) -> Result<Owned<sys::ggml_backend_buffer>, Error> {
    let file: &[u8] = &builder.weights.bytes;
    let used = builder.used.take();
    // SAFETY: each weight's bytes are a slice of the file, which may be lent as mutable because
    // nothing writes to a weight. A GPU's buffer has room for them all at its alignment.
    unsafe {
        let bytes = |weight, offset: usize| &file[offset..][..sys::ggml_nbytes(weight)];
        if !builder.device.is_gpu() {
            let buffer = sys::ggml_backend_cpu_buffer_from_ptr(file.as_ptr() as _, file.len());
            for (weight, offset) in used {
                sys::ggml_backend_tensor_alloc(buffer, weight, bytes(weight, offset).as_ptr() as _);
            }
            return Ok(Owned::new(buffer, sys::ggml_backend_buffer_free).expect("out of memory"));
        }
        let alignment = sys::ggml_backend_buft_get_alignment(memory);
        let room = used.iter().map(|&(weight, _)| {
            sys::ggml_backend_buft_get_alloc_size(memory, weight).next_multiple_of(alignment)
        });
        let buffer = sys::ggml_backend_buft_alloc_buffer(memory, room.sum());
        let buffer = Owned::new(buffer, sys::ggml_backend_buffer_free)
            .ok_or_else(|| Error::logged("copying the towers to the GPU"))?;
        sys::ggml_backend_buffer_set_usage(buffer.raw(), sys::GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
        let mut placer = sys::ggml_tallocr_new(buffer.raw());
        for (weight, offset) in used {
            let bytes = bytes(weight, offset);
            sys::ggml_tallocr_alloc(&mut placer, weight);
            sys::ggml_backend_tensor_set(weight, bytes.as_ptr().cast(), 0, bytes.len());
        }
        Ok(buffer)
    }
}

#[cfg(all(test, not(feature = "cuda")))]
mod tests {
    use super::*;

    #[test]
    fn attention_laid_out_for_a_gpu_gives_the_plain_result() {
        let device = Device::open(1, Heartbeat(Box::new(|| {}))).unwrap();
        let weights = Weights::copy(&[0; 64], Vec::new()).unwrap();
        // The demo model's heads, DINOv2's and SigLIP's.
        for (size, room) in [(32, 64), (64, 64), (72, 80)] {
            let width = 3 * size;
            let rows = 21;
            let mut graph = Graph::build(&device, &weights, 32, |builder| {
                let input = builder.input(3 * width, rows);
                let attended = [false, true].map(|is_for_gpu| input.attention(3, is_for_gpu));
                assert_eq!(attended.map(Tensor::columns), [size, room]);
                Ok(attended.map(|heads| heads.merge_heads(width)).into())
            })
            .unwrap();
            let noise = (0..3 * width * rows).map(|at| 2.0 * ((at * at) as f64).sin() as f32);
            graph.run(&[noise.collect()]).unwrap();
            let (plain, padded) = (graph.output(0), graph.output(1));
            assert_eq!(padded.len(), width * rows);
            assert!(plain.iter().any(|value| value.abs() > 1.0));
            assert!(plain.iter().zip(padded).all(|(plain, padded)| (plain - padded).abs() < 0.02));
        }
    }
}
