//! Our operations, judged by ggml's own unpacking and plain arithmetic.

use super::*;
use crate::{Device, Graph, Heartbeat, Storage, Weights, gguf::Entry};

const COLUMNS: usize = 512;
/// More than one job, and a last one that is short.
const ROWS: usize = 224;
const FORMATS: [Storage; 7] = [
    Storage::Q4_0,
    Storage::Q8_0,
    Storage::IQ4_XS,
    Storage::Q3_K,
    Storage::Q4_K,
    Storage::Q5_K,
    Storage::Q6_K,
];

/// Values from -1 to 1 with no pattern that a wrong index would preserve.
fn noise(count: usize, seed: f64) -> Vec<f32> {
    (0..count).map(|index| ((index as f64 + seed).powi(2) * 0.618).sin() as f32).collect()
}

/// Runs a product with these weights, or GELU if there are none.
fn run(weights: Option<(Storage, &[u8])>, values: &[f32], threads: usize) -> Vec<f32> {
    let device = Device::open(threads, Heartbeat(Box::new(|| {}))).unwrap();
    let (storage, bytes) = weights.unwrap_or((Storage::Q8_0, &[0; 64]));
    let name = "weight".into();
    let entry =
        Entry { name, storage, columns: COLUMNS, rows: ROWS, offset: 0, bytes: bytes.len() as u64 };
    let file = Weights::copy(bytes, vec![entry]).unwrap();
    let mut graph = Graph::build(&device, &file, 8, |builder| {
        let input = builder.input(COLUMNS, values.len() / COLUMNS);
        let output = match weights {
            Some(_) => input.matmul(builder.weight("weight")?),
            None => input.gelu(),
        };
        // SAFETY: the node is live.
        assert_eq!(unsafe { (*output.raw).op }, sys::GGML_OP_CUSTOM);
        Ok(vec![output])
    })
    .unwrap();
    // Twice, so that the jobs have to be handed out again.
    graph.run(&[vec![0.0; values.len()]]).unwrap();
    graph.run(&[values.to_vec()]).unwrap();
    graph.output(0)
}

#[test]
fn products_are_right_and_the_same_at_every_width_and_thread_count() {
    for storage in FORMATS {
        let mut weights = noise(ROWS * COLUMNS, 0.3);
        // Groups of different sizes, so that a scale taken from the wrong one shows.
        weights.iter_mut().enumerate().for_each(|(at, w)| *w *= 0.1 + (at / 16 % 7) as f32 / 7.0);
        let mut bytes = vec![0; storage.row_bytes(weights.len())];
        storage.encode_row(&weights, &mut bytes);
        // SAFETY: the bytes hold exactly this many values.
        unsafe {
            let unpack = (*sys::ggml_get_type_traits(storage.0)).to_float.unwrap();
            unpack(bytes.as_ptr().cast(), weights.as_mut_ptr(), weights.len() as i64);
        }
        // Whole numbers with 127 in each group survive the rounding to bytes.
        let mut values: Vec<_> =
            noise(70 * COLUMNS, 0.7).iter().map(|v| (v * 127.0).round()).collect();
        values.iter_mut().step_by(32).for_each(|value| *value = 127.0);

        let widest = run(Some((storage, &bytes)), &values, 2);
        for (index, ours) in widest.iter().enumerate() {
            let row = &weights[index % ROWS * COLUMNS..][..COLUMNS];
            let token = &values[index / ROWS * COLUMNS..];
            let exact: f64 = row.iter().zip(token).map(|(w, v)| f64::from(w * v)).sum();
            assert!((f64::from(*ours) - exact).abs() < 0.01, "{storage}: {ours} against {exact}");
        }
        for tokens in 1..=34 {
            let narrow = run(Some((storage, &bytes)), &values[..tokens * COLUMNS], 1 + tokens % 3);
            assert!(narrow == widest[..tokens * ROWS], "{storage} at width {tokens}");
        }

        values[40] = f32::NAN;
        assert!(run(Some((storage, &bytes)), &values[..COLUMNS], 1).iter().all(|v| v.is_nan()));
    }
}

#[test]
fn gelu_is_the_exact_one() {
    unsafe extern "C" {
        safe fn erf(x: f64) -> f64;
    }
    let values: Vec<_> = noise(19 * COLUMNS, 0.1).iter().map(|v| v.powi(5) * 40.0).collect();
    for (&x, ours) in values.iter().zip(run(None, &values, 2)) {
        let x = f64::from(x);
        let exact = 0.5 * x * (1.0 + erf(x / std::f64::consts::SQRT_2));
        assert!((f64::from(ours) - exact).abs() < 2e-6, "gelu({x}) is {exact}, not {ours}");
    }
}

#[test]
fn the_largest_weights_and_values_overflow_no_sum() {
    for storage in FORMATS {
        // One opposite weight in sixteen puts the others at the top of their codes.
        let row: Vec<f32> = (0..COLUMNS).map(|at| if at % 16 == 0 { -1.0 } else { 0.99 }).collect();
        let mut bytes = vec![0; storage.row_bytes(ROWS * COLUMNS)];
        storage.encode_row(&row.repeat(ROWS), &mut bytes);
        for value in [-1.0, 1.0] {
            let ratio =
                run(Some((storage, &bytes)), &[value; COLUMNS], 1)[0] / row.iter().sum::<f32>();
            assert!((ratio / value - 1.0).abs() < 0.15, "{storage}: {ratio}");
        }
    }
}
