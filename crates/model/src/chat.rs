//! A general vision-language model from llama.cpp's usual pair of files: the model and its mmproj.

use std::{
    ffi::CStr,
    fs::File,
    path::{Path, PathBuf},
};

use image::RgbImage;
use serde::{Deserialize, Serialize};
use tendon_ggml::{
    Llama,
    chat::{Multimodal, Prompt, Session, template_parts},
    gguf::Header,
};

use crate::{Device, identity::WatchedFile, resize_like_pillow};

/// How SmolVLM's own processor marks a picture that it has not cut into tiles.
const WHOLE_PICTURE: [&str; 2] =
    ["<fake_token_around_image><global-img>", "<fake_token_around_image>"];

/// One piece of a question. Text is never read as one of the model's special tokens.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Part {
    Text(String),
    Image(RgbImage),
}

/// What a model said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// Without white space at either end.
    pub text: String,
    /// Whether it reached the limit on tokens before it had finished.
    pub is_cut_off: bool,
}

/// The language model's file, and its image encoder's.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct ChatFiles {
    pub model: PathBuf,
    pub mmproj: PathBuf,
}

/// A failure to load or question the model.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ChatError {
    #[error("cannot load {path}: {problem}")]
    File { path: PathBuf, problem: String },
    #[error(
        "the question and its answer need {needed} tokens, and the model takes {limit}; \
         ask with fewer pictures or words"
    )]
    TooLong { needed: usize, limit: usize },
    #[error("the planner's file was changed on disk while it was in use; start the command again")]
    Changed,
    #[error("{0}; if memory is short, try a smaller model")]
    Backend(tendon_ggml::Error),
}

impl ChatError {
    fn file(path: &Path, problem: impl ToString) -> Self {
        Self::File { path: path.into(), problem: problem.to_string() }
    }
}

/// The loaded pair.
pub struct ChatModel {
    model: Multimodal,
    context_limit: usize,
    /// What its chat template puts before and after the user's words.
    template: (String, String),
    /// The side of a tile, for SmolVLM's family, which would cut each picture into up to 17.
    tile: Option<u32>,
    /// The language model's file, which is mapped.
    file: WatchedFile,
}

impl ChatModel {
    /// Loads both files, on the GPU if there is one.
    pub fn load(files: &ChatFiles, device: &Device) -> Result<Self, ChatError> {
        let template = read_template(&files.model)?;
        let vision = read_header(&files.mmproj)?;
        let tiles = vision.string("clip.projector_type").is_some_and(|kind| kind == "idefics3");
        let tile = vision.u32("clip.vision.image_size").filter(|side| tiles && *side <= 4096);

        let file = File::open(&files.model).and_then(WatchedFile::new);
        let file = file.map_err(|cause| ChatError::file(&files.model, cause))?;
        let llama = Llama::load(&files.model, device)
            .map_err(|reason| ChatError::file(&files.model, reason + "; fetch it again"))?;
        let context_limit = llama.context_limit();
        let model = Multimodal::load(llama, &files.mmproj, tile.is_some()).map_err(|reason| {
            ChatError::file(&files.mmproj, reason + "; check that it is this model's mmproj")
        })?;
        Ok(Self { model, context_limit, template, tile, file })
    }

    /// Decodes greedily, within `grammar` (llama.cpp's GBNF, from its rule `root`) if there is one.
    /// Nothing is kept from one question to the next.
    pub fn answer(
        &mut self,
        parts: &[Part],
        max_tokens: usize,
        grammar: Option<&CStr>,
    ) -> Result<Answer, ChatError> {
        let prompt = self.prompt(parts).map_err(ChatError::Backend)?;
        let needed = prompt.tokens().saturating_add(max_tokens);
        if needed > self.context_limit {
            return Err(ChatError::TooLong { needed, limit: self.context_limit });
        }
        let mut session = Session::new(&prompt, needed, grammar).map_err(ChatError::Backend)?;
        let mut bytes = Vec::new();
        let mut is_cut_off = true;
        for _ in 0..max_tokens {
            let Some(piece) = session.next_piece().map_err(ChatError::Backend)? else {
                is_cut_off = false;
                break;
            };
            bytes.extend(piece);
        }
        if !self.file.is_unchanged() {
            return Err(ChatError::Changed);
        }
        Ok(Answer { text: String::from_utf8_lossy(&bytes).trim().into(), is_cut_off })
    }

    fn prompt(&self, parts: &[Part]) -> Result<Prompt<'_>, tendon_ggml::Error> {
        let mut prompt = Prompt::new(&self.model);
        let (before, after) = &self.template;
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
                    self.add_picture(&mut prompt, picture)?;
                }
            }
        }
        prompt.add_text(&words, false)?;
        prompt.add_text(after, true)?;
        Ok(prompt)
    }

    fn add_picture(&self, to: &mut Prompt, picture: &RgbImage) -> Result<(), tendon_ggml::Error> {
        let Some(side) = self.tile else { return to.add_picture(picture, false) };
        to.add_text(WHOLE_PICTURE[0], true)?;
        to.add_picture(&resize_like_pillow(picture, side), true)?;
        to.add_text(WHOLE_PICTURE[1], true)
    }
}

fn read_header(path: &Path) -> Result<Header, ChatError> {
    Header::read(path)
        .map_err(|problem| ChatError::file(path, problem + "; check the path, or fetch it again"))
}

fn read_template(model: &Path) -> Result<(String, String), ChatError> {
    let header = read_header(model)?;
    let template = match header.string("general.architecture").as_deref() {
        Some("tendon") => Err("it is a policy, which goes with --model"),
        Some("clip") => Err("it is an image encoder; give the model that goes with it"),
        _ => header.string("tokenizer.chat_template").and_then(|text| template_parts(&text)).ok_or(
            "it has no chat template that llama.cpp knows without Jinja; \
             serve it with `llama-server` and give its URL",
        ),
    };
    template.map_err(|problem| ChatError::file(model, problem))
}
