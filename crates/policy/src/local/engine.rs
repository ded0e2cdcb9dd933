//! A loaded model with one of its heads. It runs in whichever process makes it.

use std::{path::Path, rc::Rc, time::Instant};

use image::RgbImage;
use tendon_model::{AnswerLayout, Device, FlowHead, Head, ModelFile, Tuning, Vision};
use tendon_types::Action;

use super::{
    device::{Beat, open_device},
    open_model,
    query::QueryPolicy,
    wire::{Asked, Event, Setup, Workings},
    writer::{Show, Writer},
};
use crate::{Answer, PolicyError, Question, Reply, Timings};

/// Answers questions about frames.
pub struct Engine {
    vision: Vision,
    actor: Actor,
    /// The time spent on the current frame; `None` before the first.
    looked: Option<Timings>,
}

enum Actor {
    Tokens(Box<Writer>),
    Flow(Box<Writer>, Box<FlowHead>),
    Query(Box<QueryPolicy>),
}

impl Engine {
    /// Loads a model and warms it up. The event says that it is ready.
    pub fn load(setup: &Setup, beat: Beat) -> Result<(Self, Event), PolicyError> {
        let options = &setup.options;
        let file = open_model(setup.model.as_ref().map(Path::new))?.with(options.dialect)?;
        if file.fingerprint() != setup.fingerprint {
            return Err(file.changed().into());
        }
        let tuning = if setup.stock { Tuning::Stock } else { Tuning::Tendon };
        let device = open_device(&file, options, beat.clone())?;
        let file = Rc::new(file);
        file.leave_page_cache(&device);
        let mut vision = Vision::load(&file, &device)?;
        let blank = vec![0.0; file.card.patches() * file.card.language.width];
        let writer = || Writer::load(&file, &device, options, tuning)?.warmed_up(&blank);
        let actor = match options.head {
            Head::Tokens => Actor::Tokens(writer()?.into()),
            Head::Flow => Actor::Flow(writer()?.into(), FlowHead::load(&file, &device)?.into()),
            Head::Query => {
                Actor::Query(QueryPolicy::load(&file, &device, options, blank, beat)?.into())
            }
        };
        // Last, because llama.cpp briefly maps the whole file, and these pages would count twice.
        vision.embed(&RgbImage::new(1, 1))?;
        file.leave_page_cache(&device);
        let description = describe(&file, options.head, &device);
        let shapes =
            if let Actor::Tokens(writer) = &actor { writer.measured_shapes() } else { None };
        Ok((Self { vision, actor, looked: None }, Event::Ready { description, shapes }))
    }

    /// Forgets the last plan.
    pub fn begin_episode(&mut self) {
        match &mut self.actor {
            Actor::Tokens(writer) | Actor::Flow(writer, _) => writer.begin_episode(),
            Actor::Query(policy) => policy.begin_episode(),
        }
    }

    /// Runs the towers, and the image's prefill if this frame needs one.
    pub fn look(&mut self, frame: &RgbImage) -> Result<(), PolicyError> {
        let started = Instant::now();
        let rows = self.vision.embed(frame)?;
        let towers_s = started.elapsed().as_secs_f64();
        match &mut self.actor {
            Actor::Tokens(writer) | Actor::Flow(writer, _) => writer.look(&rows)?,
            Actor::Query(policy) => policy.look(rows),
        }
        let prefill_s = started.elapsed().as_secs_f64() - towers_s;
        self.looked = Some(Timings { towers_s, prefill_s, decode_s: 0.0 });
        Ok(())
    }

    /// Answers a question about the last frame.
    pub fn ask(&mut self, asked: &Asked, show: Show) -> Result<(Reply, Workings), PolicyError> {
        // A second question about one frame is not charged for the frame again.
        let looked = self.looked.as_mut().map(std::mem::take).ok_or(PolicyError::NoFrame)?;
        let (mut reply, workings) = match &mut self.actor {
            Actor::Tokens(writer) => {
                writer.write(asked, show).map(|own| (own.reply, own.workings))?
            }
            Actor::Flow(writer, head) => {
                (flow(writer, head, &asked.question)?, Workings::default())
            }
            Actor::Query(policy) => policy.ask(asked)?,
        };
        reply.timings.towers_s += looked.towers_s;
        reply.timings.prefill_s += looked.prefill_s;
        Ok((reply, workings))
    }
}

fn flow(writer: &mut Writer, head: &mut FlowHead, asked: &Question) -> Result<Reply, PolicyError> {
    let started = Instant::now();
    let states = writer.states_after_prompt(asked, &head.gap)?;
    let prefill_s = started.elapsed().as_secs_f64();
    let actions = head.act(&states)?.into_iter().map(Action).collect();
    let decode_s = started.elapsed().as_secs_f64() - prefill_s;
    Ok(Reply {
        text: String::new(),
        tokens: Vec::new(),
        answer: Ok(Answer { actions, plan: None }),
        forward_passes: 0,
        timings: Timings { towers_s: 0.0, prefill_s, decode_s },
        plan_use: None,
    })
}

/// The model, its level and head, and what it runs on.
fn describe(file: &ModelFile, head: Head, device: &Device) -> String {
    let card = &file.card;
    let mut traits = vec![card.prompt_format.to_string(), card.quant.to_string()];
    if card.answer_layout != AnswerLayout::default() {
        traits.push(card.answer_layout.to_string());
    }
    traits.extend((head != Head::Tokens).then(|| format!("{head} head")));
    traits.extend(card.center_crop.then(|| "centre crop".into()));
    traits.extend(card.revision.iter().map(|commit| format!("{}@{commit:.7}", card.name)));
    format!("{} ({}) on {}", file.name(), traits.join(", "), device.description())
}
