//! Computes once what the query head reads, so that training it needs no backbone.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Context;
use half::f16;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::json;
use tendon_policy::local::{Features, Probe, open_model};
use tendon_record::text::count;

use crate::batch::{cores, share_out};
use crate::pictures::Pictures;
use crate::{BatchReport, Fatal, Stored, VERSION, label};

const FILE: &str = "features.safetensors";

thread_local! {
    static PROBE: RefCell<Option<Probe>> = const { RefCell::new(None) };
}

/// Has `model` write a plan about each labelled sample, unless it has done so before.
pub fn compute(episodes: &[Stored], model: Option<&Path>) -> anyhow::Result<BatchReport> {
    let card = open_model(model)?.card;
    let backbone = card
        .backbone
        .context("this model's file does not say which checkpoint it is of; convert that again")?;
    let load = || Ok::<_, anyhow::Error>(Probe::load(open_model(model)?)?);
    let workers = if load()?.uses_one_core() { cores() } else { 1 };
    let (frames, broken) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let tally = share_out(workers, episodes.iter(), episodes.len(), |stored| {
        let episode = stored.episode()?;
        let asked = label::asked(stored, &episode)?;
        let origin = HashMap::from([
            ("version".into(), VERSION.to_string()),
            ("backbone".into(), backbone.clone()),
            ("labels".into(), stored.checksum_of(label::FILE)?.to_string()),
        ]);
        if read_origin(stored).as_ref() == Some(&origin) {
            return Ok(false);
        }
        let pictures = Pictures::open(stored, &episode)?;
        let all = PROBE.with_borrow_mut(|probe| {
            let probe = match probe {
                Some(probe) => probe,
                none => none.insert(load().context(Fatal)?),
            };
            probe.begin_episode();
            let of_step =
                |(step, question)| Ok((step, probe.features(&pictures.frame(step)?, &question)?));
            asked.into_iter().map(of_step).collect::<anyhow::Result<Vec<_>>>()
        })?;
        anyhow::ensure!(!all.is_empty(), "it has no pictures; import it with them");
        frames.fetch_add(all.len(), Relaxed);
        broken.fetch_add(all.iter().filter(|(_, own)| !own.is_good).count(), Relaxed);
        stored.write_bytes(FILE, &encode(&all, card.language.width, origin)?).map(|()| true)
    })?;
    let (frames, broken) = (frames.into_inner(), broken.into_inner());
    let words = format!("{}, with {}.", count(frames, "frame"), count(broken, "broken plan"));
    tally.conclude("Computed features for", json!({ "frames": frames, "broken": broken }), &words)
}

fn read_origin(stored: &Stored) -> Option<HashMap<String, String>> {
    let (_, header) = SafeTensors::read_metadata(&std::fs::read(stored.path(FILE)).ok()?).ok()?;
    header.metadata().clone()
}

fn encode(
    all: &[(usize, Features)],
    width: usize,
    origin: HashMap<String, String>,
) -> anyhow::Result<Vec<u8>> {
    let halves = |part: fn(&Features) -> &Vec<f32>| {
        let values = all.iter().flat_map(|(_, features)| part(features));
        let bytes: Vec<_> = values.flat_map(|&value| f16::from_f32(value).to_le_bytes()).collect();
        (Dtype::F16, vec![all.len(), part(&all[0].1).len() / width, width], bytes)
    };
    let steps = all.iter().flat_map(|(step, _)| (*step as i64).to_le_bytes()).collect();
    let is_good = all.iter().map(|(_, features)| features.is_good.into()).collect();
    let tensors = [
        ("steps", (Dtype::I64, vec![all.len()], steps)),
        ("is_good", (Dtype::BOOL, vec![all.len()], is_good)),
        ("pictures", halves(|features| &features.picture)),
        ("plans", halves(|features| &features.plan)),
    ];
    let views = tensors.iter().map(|(name, (kind, shape, bytes))| {
        TensorView::new(*kind, shape.clone(), bytes).map(|view| (*name, view))
    });
    Ok(safetensors::serialize(views.collect::<Result<Vec<_>, _>>()?, Some(origin))?)
}
