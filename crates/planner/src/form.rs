//! The forms that an answer can be held to: by a grammar in llama.cpp, or by a server's schema.
//!
//! Each leaves the model a way to decline, so that it is never forced to make an answer up.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::MAX_STEPS;
use crate::plan::words::{PARTICLES, PREPOSITIONS, WordList};

/// What kind of answer a question wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// Any text.
    Free,
    /// `verb(noun)` steps, or none.
    Plan,
    /// Yes, no or unclear.
    Verdict,
}

/// A JSON schema, and the words that ask for it: most servers do not show it to the model.
pub(crate) struct Schema {
    pub response_format: Value,
    pub request: &'static str,
}

impl Form {
    /// In llama.cpp's GBNF.
    pub(crate) fn grammar(self) -> Option<String> {
        match self {
            Self::Free => None,
            Self::Plan => Some(plan_grammar()),
            Self::Verdict => {
                Some(r#"root ::= " "? ([Yy] "es" | [Nn] "o" | [Uu] "nclear") "."?"#.into())
            }
        }
    }

    pub(crate) fn schema(self) -> Option<Schema> {
        let call = json!({ "type": "string", "pattern": "^[a-z][a-z ]*[(][a-z0-9 ,'-]*[)]$" });
        let (key, value, request) = match self {
            Self::Free => return None,
            Self::Plan => (
                "actions",
                json!({ "type": "array", "items": call }),
                "\nGive them as JSON, without their numbers: {\"actions\": [\"verb(noun)\"]}",
            ),
            Self::Verdict => (
                "answer",
                json!({ "type": "string", "enum": ["yes", "no", "unclear"] }),
                " Give it as JSON, under the key \"answer\".",
            ),
        };
        let schema = json!({
            "type": "object", "properties": { key: value }, "required": [key],
            "additionalProperties": false,
        });
        let named = json!({ "name": key, "strict": true, "schema": schema });
        let response_format = json!({ "type": "json_schema", "json_schema": named });
        Some(Schema { response_format, request })
    }
}

/// After an empty line the model may talk: one that could only list would invent further steps.
/// If it begins another task, as the question's examples do, it is ended there.
fn plan_grammar() -> String {
    let any = |list: WordList| list.iter().map(|word| format!("{word:?}")).collect::<Vec<_>>();
    let particle = any(PARTICLES).join(" | ");
    let preposition = any(PREPOSITIONS).join(" | ");
    let mut grammar = format!(
        r#"root ::= " "? ([Nn] "one" | ("Task:" line)? ("Plan:" line)? ("Action" "s"? ":\n")? step1)
line ::= [^\n]* "\n"
call ::= [A-Za-z] [a-z]{{1,11}} (" " particle)? (" " relation)? "(" noun (", " noun)? ")"
particle ::= {particle}
relation ::= {preposition} | "next to" | side " of"
side ::= "out" | "on top" | "in front" | "to the "? ("left" | "right")
noun ::= [A-Za-z0-9] [A-Za-z0-9 '-]{{0,60}}
end ::= "\n"? | "\n\n" ("Task:" | talk)?
talk ::= ([A-SU-Za-z] | "T" [^a] | "Ta" [^s]) [^\x00]*
"#
    );
    for number in 1..MAX_STEPS {
        let next = number + 1;
        grammar += &format!(r#"step{number} ::= "{number}. " call ("\n" "\n"? step{next} | end)"#);
        grammar.push('\n');
    }
    grammar + &format!("step{MAX_STEPS} ::= \"{MAX_STEPS}. \" call end\n")
}
