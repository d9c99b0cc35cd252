//! Text from a file, made safe for a terminal.

/// `text` with its control and direction characters spelled out. The spelling is JSON's, so a line
/// of JSON keeps its meaning.
pub(crate) fn printable(text: &str) -> String {
    let mut spelled = String::with_capacity(text.len());
    for character in text.chars() {
        let sets_direction = matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{206f}'
        );
        match sets_direction || character.is_control() {
            true => spelled.push_str(&format!("\\u{:04x}", u32::from(character))),
            false => spelled.push(character),
        }
    }
    spelled
}
