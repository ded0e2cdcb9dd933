//! Parquet files, written a column at a time and read a row at a time.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::data_type::{ByteArrayType, DataType, DoubleType, FloatType, Int64Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::SerializedFileReader;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::record::Field;
use parquet::schema::types::Type;

/// Rows can hold pictures, so few are read ahead.
const READ_AHEAD_ROWS: usize = 16;

#[derive(derive_more::From)]
pub enum Values {
    Whole(Vec<i64>),
    Single(Vec<f32>),
    Double(Vec<f64>),
    Text(Vec<String>),
    /// Encoded, as the `datasets` library keeps them.
    Pictures(Vec<Vec<u8>>),
}

pub struct Column {
    pub name: String,
    /// Of one row, as in NumPy. Only the first side may be more than 1.
    pub shape: Vec<usize>,
    pub values: Values,
}

impl Column {
    pub fn new<T>(name: &str, shape: &[usize], values: impl IntoIterator<Item = T>) -> Self
    where
        Values: From<Vec<T>>,
    {
        Self { name: name.into(), shape: shape.into(), values: Vec::from_iter(values).into() }
    }

    fn schema(&self) -> parquet::errors::Result<Type> {
        let leaf = |name, kind, converted| {
            let builder = Type::primitive_type_builder(name, kind).with_converted_type(converted);
            builder.with_repetition(Repetition::REQUIRED).build()
        };
        let group = |name, repetition, converted, fields: Vec<Type>| {
            let builder = Type::group_type_builder(name).with_converted_type(converted);
            let fields = fields.into_iter().map(Arc::new).collect();
            builder.with_repetition(repetition).with_fields(fields).build()
        };
        let name_at = |depth: usize| if depth == 0 { self.name.as_str() } else { "element" };
        let (name, plain) = (name_at(self.shape.len()), ConvertedType::NONE);
        let mut schema = match self.values {
            Values::Whole(_) => leaf(name, Physical::INT64, plain)?,
            Values::Single(_) => leaf(name, Physical::FLOAT, plain)?,
            Values::Double(_) => leaf(name, Physical::DOUBLE, plain)?,
            Values::Text(_) => leaf(name, Physical::BYTE_ARRAY, ConvertedType::UTF8)?,
            Values::Pictures(_) => {
                let bytes = leaf("bytes", Physical::BYTE_ARRAY, plain)?;
                let path = leaf("path", Physical::BYTE_ARRAY, ConvertedType::UTF8)?;
                group(name, Repetition::REQUIRED, plain, vec![bytes, path])?
            }
        };
        for depth in (0..self.shape.len()).rev() {
            let items = group("list", Repetition::REPEATED, plain, vec![schema])?;
            schema = group(name_at(depth), Repetition::REQUIRED, ConvertedType::LIST, vec![items])?;
        }
        Ok(schema)
    }
}

/// A file that is being written.
pub struct Table(SerializedFileWriter<File>);

impl Table {
    /// Begins with these rows. `pandas` is that library's note on the index.
    pub fn create(path: &Path, columns: Vec<Column>, pandas: Option<&str>) -> anyhow::Result<Self> {
        let fields = columns.iter().map(|column| column.schema().map(Arc::new));
        let schema =
            Type::group_type_builder("schema").with_fields(fields.collect::<Result<_, _>>()?);
        let notes = pandas.map(|note| vec![KeyValue::new("pandas".into(), note.to_owned())]);
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_key_value_metadata(notes);
        std::fs::create_dir_all(path.with_file_name(""))?;
        let (schema, properties) = (Arc::new(schema.build()?), Arc::new(properties.build()));
        let mut table = Self(SerializedFileWriter::new(File::create(path)?, schema, properties)?);
        table.append(columns).map(|()| table)
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes_written()
    }

    /// Adds the rows as one group.
    pub fn append(&mut self, columns: Vec<Column>) -> anyhow::Result<()> {
        let mut group = self.0.next_row_group()?;
        for Column { shape, values, .. } in columns {
            match values {
                Values::Whole(values) => write_leaf::<Int64Type>(&mut group, &shape, values)?,
                Values::Single(values) => write_leaf::<FloatType>(&mut group, &shape, values)?,
                Values::Double(values) => write_leaf::<DoubleType>(&mut group, &shape, values)?,
                Values::Text(texts) => {
                    let bytes = texts.into_iter().map(String::into_bytes);
                    write_leaf::<ByteArrayType>(&mut group, &shape, bytes)?;
                }
                Values::Pictures(pictures) => {
                    let paths = vec![""; pictures.len()];
                    write_leaf::<ByteArrayType>(&mut group, &shape, pictures)?;
                    write_leaf::<ByteArrayType>(&mut group, &shape, paths)?;
                }
            }
        }
        Ok(group.close().map(drop)?)
    }

    pub fn finish(self) -> anyhow::Result<()> {
        Ok(self.0.close().map(drop)?)
    }
}

fn write_leaf<Kind: DataType>(
    group: &mut SerializedRowGroupWriter<File>,
    shape: &[usize],
    values: impl IntoIterator<Item: Into<Kind::T>>,
) -> anyhow::Result<()> {
    let values: Vec<Kind::T> = values.into_iter().map(Into::into).collect();
    let depths = shape.first().map(|_| vec![shape.len() as i16; values.len()]);
    let repeats: Option<Vec<i16>> =
        shape.first().map(|width| (0..values.len()).map(|at| (at % width != 0).into()).collect());
    let mut leaf = group.next_column()?.context("the columns have changed")?;
    leaf.typed::<Kind>().write_batch(&values, depths.as_deref(), repeats.as_deref())?;
    Ok(leaf.close()?)
}

/// One row's fields, by name.
pub struct Row(HashMap<String, Field>);

/// A table's rows. They end with the first that cannot be read.
pub type Rows = Box<dyn Iterator<Item = anyhow::Result<Row>> + Send>;

pub fn rows(path: &Path) -> anyhow::Result<Rows> {
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot read {name}; copy it again"))?;
    let unreadable = move || {
        format!(
            "cannot read {name}; copy it again, or write it with Snappy compression as LeRobot does"
        )
    };
    let rows = SerializedFileReader::new(file).with_context(&unreadable)?.into_iter();
    let mut has_failed = false;
    let rows = (rows.with_batch_size(READ_AHEAD_ROWS))
        .take_while(move |row| !std::mem::replace(&mut has_failed, row.is_err()));
    Ok(Box::new(rows.map(move |row| {
        Ok(Row(row.with_context(&unreadable)?.into_columns().into_iter().collect()))
    })))
}

impl Row {
    /// A number, or a list's numbers.
    pub fn numbers(&self, name: &str) -> anyhow::Result<Vec<f64>> {
        let number = |field: &Field| match *field {
            // Through its shortest decimal, so that 0.1 comes back as 0.1.
            Field::Float(value) => value.to_string().parse().ok(),
            Field::Double(value) => Some(value),
            Field::Long(value) => Some(value as f64),
            Field::Int(value) => Some(value.into()),
            _ => None,
        };
        let numbers = self.0.get(name).and_then(|field| match field {
            Field::ListInternal(list) => list.elements().iter().map(number).collect(),
            single => number(single).map(|value| vec![value]),
        });
        numbers.with_context(|| format!("a row has no numbers in `{name}`; check the dataset"))
    }

    pub fn number(&self, name: &str) -> anyhow::Result<f64> {
        self.numbers(name)?.first().copied().with_context(|| format!("`{name}` is empty"))
    }

    pub fn index(&self, name: &str) -> anyhow::Result<u64> {
        self.number(name).map(|number| number as u64)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        if let Some(Field::Str(text)) = self.0.get(name) { Some(text) } else { None }
    }

    pub fn picture(&self, name: &str) -> Option<&[u8]> {
        let Some(Field::Group(parts)) = self.0.get(name) else { return None };
        parts.get_column_iter().find_map(|part| match part {
            (name, Field::Bytes(bytes)) if name == "bytes" => Some(bytes.data()),
            _ => None,
        })
    }
}
