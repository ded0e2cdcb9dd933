//! Keeps users' and models' text from acting on a terminal, a document or a spreadsheet.

/// `text` with control and text-direction characters spelled out. Newlines stay.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && character != '\n') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// As [`printable`], with newlines spelled out too.
pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}

/// One line of text for an SVG, in an element or an attribute.
pub fn xml(text: &str) -> String {
    let mut escaped = String::new();
    for character in one_line(text).chars() {
        match character {
            '&' | '<' | '>' | '"' | '\'' => escaped += &format!("&#{};", u32::from(character)),
            // XML has no way to write these two.
            '\u{fffe}' | '\u{ffff}' => escaped.extend(character.escape_default()),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// "1 step" or "2 steps", for a noun whose plural adds an s.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// For a line or a table's cell. No markup, link, mention or formula comes of it.
pub fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in one_line(text).chars() {
        let after_www = || {
            escaped.as_bytes().last_chunk::<3>().is_some_and(|end| end.eq_ignore_ascii_case(b"www"))
        };
        let is_plain = ",-'\"()%/?;".contains(character) || (character == '.' && !after_www());
        if character.is_ascii_punctuation() && !is_plain {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// A quoted CSV field. What a spreadsheet would take for a formula gets an apostrophe before it.
pub fn csv_field(text: &str) -> String {
    let mut field = String::from('"');
    // Where lists are separated by semicolons, a spreadsheet starts a cell after each.
    for piece in one_line(text).split_inclusive(';') {
        let start = piece.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        if start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
            field.push('\'');
        }
        field += &piece.replace('"', "\"\"");
    }
    field + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_overrides_become_visible() {
        assert_eq!(printable("é\x1b[2J\u{202e}a\r\n"), "é\\u{1b}[2J\\u{202e}a\\r\n");
    }

    #[test]
    fn xml_holds_only_what_it_may() {
        assert_eq!(xml("é<&\"\u{ffff}\0"), r"é&#60;&#38;&#34;\u{ffff}\u{0}");
    }

    #[test]
    fn one_is_singular() {
        assert_eq!([0, 1, 2].map(|n| count(n, "step")), ["0 steps", "1 step", "2 steps"]);
    }

    #[test]
    fn markdown_is_escaped() {
        assert_eq!(markdown("<b>|*a*\n$x$ www.a.b"), r"\<b\>\|\*a\*\\n\$x\$ www\.a.b");
    }

    #[test]
    fn formulas_become_text() {
        assert_eq!(csv_field(" =1+\"a\";@b"), "\"' =1+\"\"a\"\";'@b\"");
        assert_eq!(csv_field("in-domain, a=b"), "\"in-domain, a=b\"");
    }
}
