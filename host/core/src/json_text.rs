//! What only the text of JSON shows, since parsing loses it.

/// Follows JSON text in and out of its strings.
#[derive(Default)]
pub struct Strings {
    is_inside: bool,
    is_escaped: bool,
}

impl Strings {
    /// Whether the next character stands in a string.
    pub fn step(&mut self, character: char) -> bool {
        self.is_inside ^= character == '"' && !self.is_escaped;
        self.is_escaped = self.is_inside && character == '\\' && !self.is_escaped;
        self.is_inside
    }
}

pub fn outside_strings(json: &str) -> String {
    let mut strings = Strings::default();
    json.chars().filter(|&character| !strings.step(character)).collect()
}

/// Whether it holds a whole number that is too long for an integer, which parsing would round.
pub fn has_rounded_number(json: &str) -> bool {
    let is_rounded = |word: &str| {
        word.len() > 18
            && word.parse::<f64>().is_ok()
            && !word.contains(['.', 'e', 'E'])
            && word.parse::<i64>().is_err()
            && word.parse::<u64>().is_err()
    };
    outside_strings(json).split(|c: char| c.is_whitespace() || ":,[]{}".contains(c)).any(is_rounded)
}
