//! Quantizes and writes the planned tensors, to a temporary file that takes its name at the end.

use std::{io::Write, path::Path, thread};

use tendon_ggml::gguf::{ALIGNMENT, Header};
use tendon_host::{Kind, OutputFile, WriteError};

use super::{
    ConvertError, Monitor,
    files::{check_disk, folder_of},
    layout::Planned,
};
use crate::{Processor, memory};

/// A header's bytes, and the tensors that are written after it.
pub struct Section<'a> {
    pub header: Vec<u8>,
    pub tensors: &'a [Planned],
}

impl<'a> Section<'a> {
    /// An ordinary GGUF, whose header lists just these tensors.
    pub fn new(mut header: Header, tensors: &'a [Planned]) -> Self {
        list(&mut header, tensors);
        Self { header: header.to_bytes(), tensors }
    }
}

pub fn list(header: &mut Header, tensors: &[Planned]) {
    for tensor in tensors {
        let dimensions = tensor.dimensions.unwrap_or([tensor.columns, tensor.rows, 1, 1]);
        header.add_tensor(&tensor.name, tensor.storage, dimensions);
    }
}

/// Refuses a destination that cannot work, or that holds something other than a model.
pub fn check_destination(out: &Path) -> Result<(), ConvertError> {
    Ok(OutputFile::check(out, Kind::MODEL).map(drop)?)
}

pub fn gguf(sections: &[Section], out: &Path, monitor: &Monitor) -> Result<(), ConvertError> {
    let tensors = || sections.iter().flat_map(|section| section.tensors);
    let padded = |bytes: usize| (bytes as u64).next_multiple_of(ALIGNMENT);
    let total = tensors().map(|tensor| padded(tensor.bytes())).sum::<u64>()
        + sections.iter().map(|section| section.header.len() as u64).sum::<u64>();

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
    for Section { header, tensors } in sections {
        append(header)?;
        for tensor in *tensors {
            append(&encode(tensor)?)?;
        }
    }
    let file = partial.file().try_clone().map_err(WriteError::at(out))?;
    partial.commit()?;
    // A CPU runs the model from those very pages.
    if !matches!(Processor::chosen(), Ok(Processor::Cpu)) {
        memory::leave_page_cache(&file);
    }
    Ok(())
}

/// A tensor's bytes in the model file, its rows shared among the cores.
fn encode(tensor: &Planned) -> Result<Vec<u8>, ConvertError> {
    let source = &tensor.source.read()?;
    let mut encoded = vec![0; tensor.bytes()];
    let row_bytes = tensor.storage.row_bytes(tensor.columns);
    let share = tensor.rows.div_ceil(thread::available_parallelism().map_or(1, usize::from));
    thread::scope(|scope| {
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
        tensor.storage.encode_weighted_row(&values, tensor.importance.as_deref(), encoded);
    }
    Ok(())
}
