//! A question as llama.cpp's chunks of tokens and prepared pictures.

use std::ptr;

use image::RgbImage;
use llama_cpp_sys_2 as sys;

use super::{ChatError, ChatModel, Owned, Part};
use crate::resize_like_pillow;

/// How SmolVLM's own processor marks a picture that it has not cut into tiles.
const WHOLE_PICTURE: [&str; 2] =
    ["<fake_token_around_image><global-img>", "<fake_token_around_image>"];

pub struct Prompt<'a> {
    model: &'a ChatModel,
    /// They own the chunks.
    lists: Vec<Owned<sys::mtmd_input_chunks>>,
    pub chunks: Vec<*const sys::mtmd_input_chunk>,
}

impl<'a> Prompt<'a> {
    pub fn new(model: &'a ChatModel, parts: &[Part]) -> Result<Self, ChatError> {
        let mut prompt = Self { model, lists: Vec::new(), chunks: Vec::new() };
        let (before, after) = &model.template;
        // A space belongs to the token of the word after it, and a picture takes none.
        let opening = before.trim_end_matches(' ');
        prompt.add_text(opening, true)?;
        let starts_with_text = matches!(parts.first(), Some(Part::Text(_)));
        let mut words = String::from(if starts_with_text { &before[opening.len()..] } else { "" });
        for part in parts {
            match part {
                Part::Text(text) => words += text,
                Part::Image(picture) => {
                    prompt.add_text(&std::mem::take(&mut words), false)?;
                    prompt.add_picture(picture)?;
                }
            }
        }
        prompt.add_text(&words, false)?;
        prompt.add_text(after, true)?;
        Ok(prompt)
    }

    pub fn tokens(&self) -> usize {
        // SAFETY: `lists` keeps each chunk live.
        self.chunks.iter().map(|&chunk| unsafe { sys::mtmd_input_chunk_get_n_tokens(chunk) }).sum()
    }

    fn add_text(&mut self, text: &str, parse_special: bool) -> Result<(), ChatError> {
        let (text, text_len) = (text.as_ptr().cast(), text.len());
        let text = sys::mtmd_input_text { text, text_len, add_special: false, parse_special };
        let chunks = self.tokenize(&sys::mtmd_input_part { text: &text, bitmap: ptr::null() })?;
        self.chunks.extend(chunks);
        Ok(())
    }

    fn add_picture(&mut self, picture: &RgbImage) -> Result<(), ChatError> {
        let Some(side) = self.model.tile else {
            return self.tokenize_picture(picture).map(|chunks| self.chunks.extend(chunks));
        };
        self.add_text(WHOLE_PICTURE[0], true)?;
        // llama.cpp always makes tiles. The whole picture comes after them.
        let chunks = self.tokenize_picture(&resize_like_pillow(picture, side))?;
        self.chunks.extend(chunks.into_iter().rfind(|&chunk| {
            // SAFETY: `lists` keeps the chunk live.
            unsafe { sys::mtmd_input_chunk_get_type(chunk) == sys::MTMD_INPUT_CHUNK_TYPE_IMAGE }
        }));
        self.add_text(WHOLE_PICTURE[1], true)
    }

    fn tokenize_picture(
        &mut self,
        picture: &RgbImage,
    ) -> Result<Vec<*const sys::mtmd_input_chunk>, ChatError> {
        // SAFETY: an `RgbImage` has three bytes for each pixel, which the bitmap copies.
        let bitmap = unsafe {
            let raw = sys::mtmd_bitmap_init(picture.width(), picture.height(), picture.as_ptr());
            Owned::new(raw, sys::mtmd_bitmap_free).expect("out of memory")
        };
        self.tokenize(&sys::mtmd_input_part { text: ptr::null(), bitmap: bitmap.raw() })
    }

    fn tokenize(
        &mut self,
        part: &sys::mtmd_input_part,
    ) -> Result<Vec<*const sys::mtmd_input_chunk>, ChatError> {
        let (encoder, is_first) = (self.model.encoder.raw(), self.lists.is_empty());
        // SAFETY: the part's text or bitmap outlives the call, and indices stay within the list.
        unsafe {
            let list = Owned::new(sys::mtmd_input_chunks_init(), sys::mtmd_input_chunks_free)
                .expect("out of memory");
            let (raw, part) = (list.raw(), ptr::from_ref(part));
            self.lists.push(list);
            if sys::mtmd_tokenize_from_parts(encoder, raw, &part, 1, is_first) != 0 {
                return Err(ChatError::backend("preparing the question"));
            }
            let count = sys::mtmd_input_chunks_size(raw);
            Ok((0..count).map(|index| sys::mtmd_input_chunks_get(raw, index)).collect())
        }
    }
}
