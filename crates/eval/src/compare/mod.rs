//! How far two models' actions differ on the same frames.

mod questions;

use std::fmt::{self, Display};

use serde::Serialize;
use serde_json::{Value, json};
use tendon_policy::actions::Difference;
use tendon_policy::{LocalOptions, LocalPolicy, ParseFailure, Policy, Question};
use tendon_record::text::count;
use tendon_runtime::locator::{DetectorChoice, PixelSource, StillLocator};
use tendon_types::Action;
use tracing::info;

pub use questions::{Posed, gather};

/// An answer's first action.
type Outcome = Result<Action, ParseFailure>;

/// Two models' outcomes on each frame.
pub struct Comparison {
    difference: Difference,
    broken_answers: [usize; 2],
    frames: Vec<(String, [Outcome; 2])>,
}

/// Puts each of `questions` to both models, one model at a time.
pub fn compare(
    models: [LocalOptions; 2],
    questions: &[Posed],
    detector: &DetectorChoice,
) -> anyhow::Result<Comparison> {
    // Each model may take minutes, so the second is checked first.
    models[1].open()?;
    let a = first_actions(&models[0], questions, detector)?;
    let b = first_actions(&models[1], questions, detector)?;
    let both = |(a, b): (&Outcome, &Outcome)| Some((*a.as_ref().ok()?, *b.as_ref().ok()?));
    let names = questions.iter().map(|posed| posed.name.clone());
    Ok(Comparison {
        difference: Difference::between(a.iter().zip(&b).filter_map(both)),
        broken_answers: [&a, &b].map(|all| all.iter().filter(|outcome| outcome.is_err()).count()),
        frames: names.zip(a.into_iter().zip(b).map(Into::into)).collect(),
    })
}

fn first_actions(
    options: &LocalOptions,
    questions: &[Posed],
    detector: &DetectorChoice,
) -> anyhow::Result<Vec<Outcome>> {
    let mut policy = LocalPolicy::start(options)?;
    info!("{}", policy.info().description);
    let mut locator = StillLocator::new(detector.clone(), policy.info().needs);
    let mut outcomes = Vec::new();
    let mut centred = 0;
    for posed in questions {
        let frame = posed.frame()?;
        let (gripper, source) = locator.locate(&frame, posed.gripper)?;
        centred += usize::from(source == PixelSource::Centre);
        let question =
            Question { instruction: posed.instruction.clone(), gripper, ..Question::default() };
        policy.begin_episode()?;
        outcomes.push(policy.answer(&frame, &question)?.answer.map(|answer| answer.actions[0]));
    }
    if centred > 0 {
        let frames = count(centred, "frame");
        info!("no gripper found in {frames}, so it is taken to be at the centre");
    }
    Ok(outcomes)
}

impl Serialize for Comparison {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let show =
            |outcome: &Outcome| outcome.as_ref().map_or_else(|e| json!(e.name()), |a| json!(a));
        let each =
            |(name, [a, b]): &(_, [_; 2])| json!({ "file": name, "a": show(a), "b": show(b) });
        let mut fields = json!(self.difference);
        fields["broken_answers"] = json!(self.broken_answers);
        fields["frames"] = self.frames.iter().map(each).collect();
        if self.difference.compared == 0 {
            // Zeros would read as perfect agreement.
            for name in ["mean_mm", "max_mm", "mean_degrees", "max_degrees"] {
                fields[name] = Value::Null;
            }
        }
        fields.serialize(serializer)
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Difference { compared, mean_mm, max_mm, mean_degrees, max_degrees, gripper_flips } =
            self.difference;
        let [a, b] = self.broken_answers;
        let frames = count(self.frames.len(), "frame");
        write!(f, "{compared} of {frames} compared; broken answers: {a} from A, {b} from B")?;
        if compared > 0 {
            write!(f, "\ntranslation  mean {mean_mm:.2} mm, largest {max_mm:.2} mm")?;
            write!(f, "\nrotation     mean {mean_degrees:.2}°, largest {max_degrees:.2}°")?;
            write!(f, "\ngripper      {gripper_flips} flips")?;
        }
        Ok(())
    }
}
