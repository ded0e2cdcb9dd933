//! A question as llama.cpp's chunks of tokens and prepared pictures.

use std::ptr;

use image::RgbImage;
use llama_cpp_sys_2 as sys;

use super::Multimodal;
use crate::{Error, ffi::Owned};

type Chunk = *const sys::mtmd_input_chunk;

/// A question to one model, built a piece at a time.
pub struct Prompt<'a> {
    pub(super) model: &'a Multimodal,
    /// They own the chunks.
    lists: Vec<Owned<sys::mtmd_input_chunks>>,
    pub(super) chunks: Vec<Chunk>,
}

impl<'a> Prompt<'a> {
    /// An empty one.
    pub fn new(model: &'a Multimodal) -> Self {
        Self { model, lists: Vec::new(), chunks: Vec::new() }
    }

    /// The positions that it takes.
    pub fn tokens(&self) -> usize {
        // SAFETY: `lists` keeps each chunk live.
        self.chunks.iter().map(|&chunk| unsafe { sys::mtmd_input_chunk_get_n_tokens(chunk) }).sum()
    }

    /// Adds text. Only with `parse_special` can it hold the model's special tokens.
    pub fn add_text(&mut self, text: &str, parse_special: bool) -> Result<(), Error> {
        let text_len = text.len();
        let text = text.as_ptr().cast();
        let text = sys::mtmd_input_text { text, text_len, add_special: false, parse_special };
        let chunks = self.tokenize(&sys::mtmd_input_part { text: &text, bitmap: ptr::null() })?;
        self.chunks.extend(chunks);
        Ok(())
    }

    /// Adds a picture as llama.cpp does, with any tiles and the tokens that mark them. Or, with
    /// `only_whole`, just the whole picture, which comes after the tiles that it always makes.
    pub fn add_picture(&mut self, picture: &RgbImage, only_whole: bool) -> Result<(), Error> {
        // SAFETY: an `RgbImage` has three bytes for each pixel, which the bitmap copies.
        let bitmap = unsafe {
            let raw = sys::mtmd_bitmap_init(picture.width(), picture.height(), picture.as_ptr());
            Owned::new(raw, sys::mtmd_bitmap_free).expect("out of memory")
        };
        let part = sys::mtmd_input_part { text: ptr::null(), bitmap: bitmap.raw() };
        let chunks = self.tokenize(&part)?;
        match only_whole {
            true => self.chunks.extend(chunks.into_iter().rfind(|&chunk| {
                // SAFETY: `lists` keeps the chunk live.
                unsafe { sys::mtmd_input_chunk_get_type(chunk) == sys::MTMD_INPUT_CHUNK_TYPE_IMAGE }
            })),
            false => self.chunks.extend(chunks),
        }
        Ok(())
    }

    fn tokenize(&mut self, part: &sys::mtmd_input_part) -> Result<Vec<Chunk>, Error> {
        let encoder = self.model.encoder.raw();
        let is_first = self.lists.is_empty();
        // SAFETY: the part's text or bitmap outlives the call, and indices stay within the list.
        unsafe {
            let list = sys::mtmd_input_chunks_init();
            self.lists.push(Owned::new(list, sys::mtmd_input_chunks_free).expect("out of memory"));
            if sys::mtmd_tokenize_from_parts(encoder, list, &ptr::from_ref(part), 1, is_first) != 0
            {
                return Err(Error::logged("preparing the question"));
            }
            let count = sys::mtmd_input_chunks_size(list);
            Ok((0..count).map(|index| sys::mtmd_input_chunks_get(list, index)).collect())
        }
    }
}
