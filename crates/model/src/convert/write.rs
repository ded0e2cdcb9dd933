//! Quantizes and writes the planned tensors, to a temporary file that takes its name at the end.

use std::{io::Write, path::Path, thread};

use tendon_host::{Kind, OutputFile, WriteError};

use super::{
    ConvertError, Monitor, check_disk,
    layout::{Layout, Planned},
};
use crate::{
    CONTEXT_LENGTH, LanguageShape,
    file::{CARD_KEY, FORMAT_VERSION, LLAMA_HEADER, MERGES_KEY, PIECES_KEY, VERSION_KEY},
    ggml::{
        gguf::{ALIGNMENT, Header},
        storage::Storage,
    },
    memory,
};

/// Refuses a destination that cannot work, or that holds something other than a model.
pub fn check_destination(out: &Path) -> Result<(), ConvertError> {
    Ok(OutputFile::check(out, Kind::MODEL).map(drop)?)
}

pub fn model(layout: &Layout, out: &Path, monitor: &Monitor) -> Result<(), ConvertError> {
    let mut llama_header = llama_header(&layout.card.language, CONTEXT_LENGTH, &layout.llama);
    llama_header.set_string("tokenizer.ggml.model", "none");
    let llama_header = llama_header.to_bytes();
    let header = header(layout, llama_header.len());
    sections(&[(header, &layout.own), (llama_header, &layout.llama)], out, monitor)
}

/// Writes each header, and its tensors after it.
pub fn sections(
    sections: &[(Vec<u8>, &[Planned])],
    out: &Path,
    monitor: &Monitor,
) -> Result<(), ConvertError> {
    let tensors = || sections.iter().flat_map(|(_, tensors)| *tensors);
    let padded = |bytes: usize| (bytes as u64).next_multiple_of(ALIGNMENT);
    let total = tensors().map(|tensor| padded(tensor.bytes())).sum::<u64>()
        + sections.iter().map(|(header, _)| header.len() as u64).sum::<u64>();

    let mut partial = OutputFile::check(out, Kind::MODEL)?.begin()?;
    check_disk(folder_of(out), total)?;
    let needed = tensors().map(|tensor| tensor.source.bytes + tensor.bytes()).max().unwrap_or(0);
    if let Some(free) = memory::available().filter(|&free| free < needed as u64) {
        return Err(ConvertError::Memory { needed: needed as u64, free });
    }

    let mut written = 0;
    let mut append = |bytes: &[u8]| {
        let padding = &[0; ALIGNMENT as usize][..padded(bytes.len()) as usize - bytes.len()];
        let file = partial.file();
        file.write_all(bytes)
            .and_then(|()| file.write_all(padding))
            .map_err(WriteError::at(out))?;
        written += padded(bytes.len());
        (monitor.progress)("converting", written, total);
        monitor.check()
    };
    for (header, tensors) in sections {
        append(header)?;
        for tensor in *tensors {
            append(&encode(tensor)?)?;
        }
    }
    Ok(partial.commit()?)
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn header(layout: &Layout, llama_header_bytes: usize) -> Vec<u8> {
    let mut header = Header::new();
    header.set_string("general.architecture", "tendon");
    header.set_string("general.name", &layout.card.name);
    header.set_u32(VERSION_KEY, FORMAT_VERSION);
    header.set_string(CARD_KEY, &serde_json::to_string(&layout.card).expect("plain data"));
    header.set_strings(PIECES_KEY, layout.vocabulary.pieces());
    header.set_strings(MERGES_KEY, layout.vocabulary.merges());
    list(&mut header, &layout.own);
    header.add_tensor(LLAMA_HEADER, Storage::BYTES, llama_header_bytes, 1);
    list(&mut header, &layout.llama);
    header.to_bytes()
}

/// All that llama.cpp needs but the tokenizer.
pub fn llama_header(shape: &LanguageShape, context: usize, tensors: &[Planned]) -> Header {
    let mut header = Header::new();
    header.set_string("general.architecture", "llama");
    for (key, value) in [
        ("vocab_size", shape.vocabulary),
        ("context_length", context),
        ("embedding_length", shape.width),
        ("block_count", shape.layers),
        ("feed_forward_length", shape.feed_forward),
        ("attention.head_count", shape.heads),
        ("attention.head_count_kv", shape.kv_heads),
        ("rope.dimension_count", shape.width / shape.heads),
    ] {
        header.set_u32(&format!("llama.{key}"), value as u32);
    }
    header.set_f32("llama.attention.layer_norm_rms_epsilon", shape.rms_epsilon);
    header.set_f32("llama.rope.freq_base", shape.rope_base);
    list(&mut header, tensors);
    header
}

pub fn list(header: &mut Header, tensors: &[Planned]) {
    for tensor in tensors {
        header.add_tensor(&tensor.name, tensor.storage, tensor.columns, tensor.rows);
    }
}

/// A tensor's bytes in the model file, its rows shared among the cores.
fn encode(tensor: &Planned) -> Result<Vec<u8>, ConvertError> {
    let (source, mut encoded) = (tensor.source.read()?, vec![0; tensor.bytes()]);
    let row_bytes = tensor.storage.row_bytes(tensor.columns);
    let share = tensor.rows.div_ceil(thread::available_parallelism().map_or(1, usize::from));
    thread::scope(|scope| {
        let source = &source;
        let workers: Vec<_> = (encoded.chunks_mut(share * row_bytes).enumerate())
            .map(|(index, part)| {
                scope.spawn(move || encode_rows(tensor, source, index * share, part))
            })
            .collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("encoding does not panic"))
    })?;
    Ok(encoded)
}

fn encode_rows(
    tensor: &Planned,
    source: &[u8],
    first_row: usize,
    encoded: &mut [u8],
) -> Result<(), ConvertError> {
    let source_rows = tensor.source.shape.iter().product::<usize>() / tensor.source_columns;
    let mut values = vec![0.0; tensor.columns];
    let rows = encoded.chunks_mut(tensor.storage.row_bytes(tensor.columns));
    for (row, encoded) in (first_row..).map(|row| tensor.source_row(row)).zip(rows) {
        let used = &mut values[..tensor.source_columns];
        match row < source_rows {
            true => tensor.source.widen(source, row * used.len(), used),
            false => used.fill(0.0),
        }
        // Past F16's range a weight or a block's scale would become infinite. NaN fails too.
        let usable = |value: &f32| value.abs() <= half::f16::MAX.to_f32_const();
        if !used.iter().fold(true, |all, value| all & usable(value)) {
            let value = *used.iter().find(|value| !usable(value)).expect("one was unusable");
            return Err(ConvertError::BadWeight { name: tensor.source.name.clone(), row, value });
        }
        tensor.storage.encode_row(&values, encoded);
    }
    Ok(())
}
