//! What this CPU can do at most, to set `tendon bench policy`'s stages against.

use std::{hint::black_box, thread, time::Instant};

/// The best of several runs of `work` on every core, in units of work per second.
fn rate(work: impl Fn() -> usize + Sync) -> f64 {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let once = |_| {
        let started = Instant::now();
        let done: usize = thread::scope(|scope| {
            let workers: Vec<_> = (0..cores).map(|_| scope.spawn(&work)).collect();
            workers.into_iter().map(|worker| worker.join().unwrap()).sum()
        });
        done as f64 / started.elapsed().as_secs_f64()
    };
    (0..7).map(once).fold(0.0, f64::max)
}

/// Bytes per second, with each core reading its own parts of 2 GB as eight streams.
fn memory() -> f64 {
    let lines = vec![[1u64; 8]; 1 << 25];
    let parts = std::sync::Mutex::new(lines.chunks(1 << 19).cycle());
    rate(|| {
        let (mut sum, mut bytes) = (0, 0);
        for _ in 0..32 {
            let part = parts.lock().unwrap().next().unwrap();
            let stream = part.len() / 8;
            for line in 0..stream {
                sum = (0..8).fold(sum, |sum, index| sum ^ part[index * stream + line][0]);
            }
            bytes += size_of_val(part);
        }
        black_box(sum);
        bytes
    })
}

/// Operations per second of one instruction that does `$operations`, in twelve separate chains.
#[cfg(target_feature = "avx512vnni")]
macro_rules! arithmetic {
    ($instruction:literal, $operations:literal) => {
        rate(|| {
            const ROUNDS: usize = 100_000_000;
            // SAFETY: it touches only its counter and registers that any call may change.
            unsafe {
                std::arch::asm!(
                    "vzeroall",
                    "2:",
                    ".irp sum, 1,2,3,4,5,6,7,8,9,10,11,12",
                    concat!($instruction, " zmm\\sum, zmm0, zmm0"),
                    ".endr",
                    "dec rax",
                    "jnz 2b",
                    inout("rax") ROUNDS => _,
                    clobber_abi("C"),
                );
            }
            ROUNDS * 12 * $operations
        })
    };
}

fn main() {
    println!("memory: {:.1} GB/s", memory() / 1e9);
    #[cfg(target_feature = "avx512vnni")]
    {
        println!("8-bit products: {:.0} G operations/s", arithmetic!("vpdpbusd", 128) / 1e9);
        println!("32-bit products: {:.0} G operations/s", arithmetic!("vfmadd231ps", 32) / 1e9);
    }
}
