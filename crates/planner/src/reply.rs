//! What a chat model says, without its thinking and the markers of its chat template.

/// How each family of models opens and closes its thinking.
const THOUGHTS: [(&str, &str); 11] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
];
/// What they put round an answer. Where two are used, the inner one comes first.
const ANSWERS: [(&str, &str); 4] = [
    ("<|begin_of_box|>", "<|end_of_box|>"),
    ("<answer>", "</answer>"),
    ("<|begin_of_solution|>", "<|end_of_solution|>"),
    ("<|START_RESPONSE|>", "<|END_RESPONSE|>"),
];
/// A server that does not know a model's end of turn lets it through, with whatever follows.
const ENDS_OF_TURN: [&str; 8] = [
    "<|im_end|>",
    "<|eot_id|>",
    "<|end|>",
    "<|return|>",
    "<|endoftext|>",
    "<end_of_turn>",
    "<end_of_utterance>",
    "</s>",
];

/// All that the model says once it has done thinking. Empty if it never has.
pub fn said(text: &str) -> String {
    let markers = ANSWERS.iter().flat_map(|&(opening, closing)| [opening, closing]);
    let words = markers.fold(spoken(text).to_owned(), |words, marker| words.replace(marker, ""));
    words.trim().into()
}

/// The words that it marks as its answer, or else all that it says.
pub fn marked(text: &str) -> String {
    let inside = |&(opening, closing): &(&str, &str)| {
        let (inside, after) = spoken(text).split_once(opening)?.1.split_once(closing)?;
        (!after.contains(opening)).then_some(inside)
    };
    said(ANSWERS.iter().find_map(inside).unwrap_or(text))
}

fn spoken(mut text: &str) -> &str {
    // A template may open the thinking itself, so that only its end is in the reply.
    for (_, closing) in THOUGHTS {
        text = text.rsplit_once(closing).map_or(text, |(_, after)| after);
    }
    for end in ENDS_OF_TURN.into_iter().chain(THOUGHTS.map(|(opening, _)| opening)) {
        text = text.split_once(end).map_or(text, |(before, _)| before);
    }
    text
}
