//! Keeps users' and models' text from acting on a terminal.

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

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_and_overrides_become_visible() {
        assert_eq!(super::printable("é\x1b[2J\u{202e}a\r\n"), "é\\u{1b}[2J\\u{202e}a\\r\n");
    }
}
