//! NumPy arrays, as openpi writes them in msgpack and as json-numpy writes them in JSON.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::RgbImage;

use crate::value::{Format, Value};

/// Each becomes eight bytes, however few it came in.
const MAX_NUMBERS: usize = 1 << 18;
pub const MAX_IMAGE_SIDE: usize = 4096;

/// Numbers in C order.
pub struct Numbers {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

pub fn pack(format: Format, dtype: &str, shape: &[usize], data: Vec<u8>) -> Value {
    let shape = Value::List(shape.iter().map(|&side| Value::Integer(side as i64)).collect());
    let description = [("dtype", dtype.into()), ("shape", shape)];
    match format {
        Format::Json => {
            Value::map(description).with("__numpy__", Value::Text(BASE64_STANDARD.encode(data)))
        }
        // With text for keys, openpi would hand over a dictionary.
        Format::Msgpack => Value::Map(
            ([("__ndarray__", Value::Bool(true)), ("data", Value::Bytes(data))].into_iter())
                .chain(description)
                .map(|(key, value)| (Value::Bytes(key.into()), value))
                .collect(),
        ),
    }
}

/// As in msgpack, for clients that look the keys up as text.
pub fn pack_with_text_keys(dtype: &str, shape: &[usize], data: Vec<u8>) -> Value {
    let mut packed = pack(Format::Msgpack, dtype, shape, data);
    if let Value::Map(entries) = &mut packed {
        entries.iter_mut().for_each(|(key, _)| *key = key.text().unwrap_or_default().into());
    }
    packed
}

pub fn pack_f64(format: Format, shape: &[usize], values: &[f64]) -> Value {
    pack(format, "<f8", shape, values.iter().flat_map(|value| value.to_le_bytes()).collect())
}

/// An array, a number, or nested lists of either.
pub fn numbers(value: &Value) -> Result<Numbers, String> {
    let mut values = Vec::new();
    let shape = gather(value, &mut values)?;
    Ok(Numbers { shape, values })
}

/// Exactly `N` numbers, all finite.
pub fn finite<const N: usize>(value: &Value) -> Option<[f64; N]> {
    let values: [f64; N] = numbers(value).ok()?.values.try_into().ok()?;
    values.iter().all(|value| value.is_finite()).then_some(values)
}

fn gather(value: &Value, values: &mut Vec<f64>) -> Result<Vec<usize>, String> {
    match value {
        Value::Integer(number) => values.push(*number as f64),
        Value::Float(number) => values.push(*number),
        Value::List(items) => {
            let shapes = items.iter().map(|item| gather(item, values));
            let mut shapes: Vec<_> = shapes.collect::<Result<_, _>>()?;
            shapes.dedup();
            if shapes.len() > 1 {
                return Err("its rows differ in length".into());
            }
            return Ok([vec![items.len()], shapes.concat()].concat());
        }
        _ => {
            if let Some(scalar) = value.get("__npgeneric__").and(value.get("data")) {
                return gather(scalar, values);
            }
            let array = Packed::read(value)?;
            let items = array.data.chunks_exact(array.item_bytes);
            if values.len() + items.len() > MAX_NUMBERS {
                return Err(format!("it holds over {MAX_NUMBERS} numbers"));
            }
            values.extend(items.map(array.number));
            return Ok(array.shape);
        }
    }
    Ok(Vec::new())
}

pub fn image(value: &Value) -> Result<RgbImage, String> {
    let Packed { dtype, shape, data, .. } = Packed::read(value)?;
    let fits = |side| (1..=MAX_IMAGE_SIDE).contains(&side);
    match shape[..] {
        [height, width, 3] if dtype == "u1" && fits(height) && fits(width) => {
            Ok(RgbImage::from_raw(width as u32, height as u32, data.into()).expect("sizes agree"))
        }
        _ => Err(format!(
            "it is {dtype} {shape:?}; send uint8 RGB as [height, width, 3], \
             with sides of 1 to {MAX_IMAGE_SIDE}"
        )),
    }
}

/// An array whose data is as long as its shape says.
struct Packed<'v> {
    dtype: &'v str,
    shape: Vec<usize>,
    data: Cow<'v, [u8]>,
    item_bytes: usize,
    number: fn(&[u8]) -> f64,
}

macro_rules! little_endian {
    ($kind:ty) => {
        (size_of::<$kind>(), |item| {
            <$kind>::from_le_bytes(item.try_into().expect("one item's bytes")) as f64
        })
    };
}

impl<'v> Packed<'v> {
    fn read(value: &'v Value) -> Result<Self, String> {
        let data = match (value.get("__ndarray__").and(value.get("data")), value.get("__numpy__")) {
            (Some(Value::Bytes(bytes)), _) => Cow::from(bytes),
            (_, Some(Value::Text(text))) => {
                BASE64_STANDARD.decode(text).map_err(|_| "its data is not base64")?.into()
            }
            _ => return Err("it is not a NumPy array".into()),
        };
        let dtype = value.get("dtype").and_then(Value::text).unwrap_or_default();
        let dtype = dtype.trim_start_matches(['<', '|', '=']);
        let (item_bytes, number): (usize, fn(&[u8]) -> f64) = match dtype {
            "f8" => little_endian!(f64),
            "f4" => little_endian!(f32),
            "f2" => (2, |item| half::f16::from_le_bytes([item[0], item[1]]).into()),
            "i8" => little_endian!(i64),
            "i4" => little_endian!(i32),
            "i2" => little_endian!(i16),
            "u1" => little_endian!(u8),
            _ => return Err(format!("its dtype is `{dtype:.8}`; use float32, float64 or uint8")),
        };
        let shape = match value.get("shape") {
            Some(Value::List(sides)) if sides.len() <= 8 => {
                sides.iter().map(Value::count).collect()
            }
            _ => None,
        };
        let shape: Vec<_> = shape.ok_or("its shape is not a short list of sizes")?;
        if shape.iter().try_fold(item_bytes, |all, side| all.checked_mul(*side)) != Some(data.len())
        {
            return Err(format!("its shape {shape:?} does not fit its {} bytes", data.len()));
        }
        Ok(Self { dtype, shape, data, item_bytes, number })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_is_written_byte_for_byte_as_openpi_writes_it() {
        let theirs = b"\x84\xc4\x0b__ndarray__\xc3\xc4\x04data\xc4\x02\x01\x02\xc4\x05dtype\xa3|u1\xc4\x05shape\x91\x02";
        assert_eq!(pack(Format::Msgpack, "|u1", &[2], vec![1, 2]).encode(Format::Msgpack), theirs);
    }

    #[test]
    fn a_shape_must_fit_its_data() {
        for format in [Format::Json, Format::Msgpack] {
            let read = |shape: &[usize]| numbers(&pack_f64(format, shape, &[0.5; 14]));
            assert_eq!(read(&[2, 7]).unwrap().values, [0.5; 14]);
            for shape in [&[1, 7][..], &[3, 7], &[1 << 40, 7], &[1 << 62, 1 << 62], &[]] {
                assert!(read(shape).is_err(), "{shape:?}");
            }
        }
    }
}
