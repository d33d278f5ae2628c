//! Lays compact JSON out as Java's libraries do. Consumers hash a schema's text, so every blank counts.

pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Two blanks for each object, and arrays on one line.
pub fn as_avro(compact: &str) -> String {
    lay_out(compact, "  ", " : ", true)
}

pub fn as_json_formatter(compact: &str) -> String {
    lay_out(compact, "    ", ":", false)
}

fn lay_out(compact: &str, indent: &str, colon: &str, has_flat_arrays: bool) -> String {
    let mut text = String::new();
    let mut open = Vec::new();
    let is_flat = |bracket: char| has_flat_arrays && bracket == '[';
    let gap = |within: char, open: &[char]| match is_flat(within) {
        true => " ".to_owned(),
        false => format!("\n{}", indent.repeat(open.iter().filter(|&&bracket| !is_flat(bracket)).count())),
    };
    let mut chars = compact.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '"' => {
                text.push(c);
                while let Some(c) = chars.next_if(|&c| c != '"') {
                    text.push(c);
                    text.extend(chars.next_if(|_| c == '\\'));
                }
                text.extend(chars.next());
            }
            '{' | '[' => match chars.next_if(|next| "}]".contains(*next)) {
                Some(closing) => text.extend([c, ' ', closing]),
                None => {
                    open.push(c);
                    text += &format!("{c}{}", gap(c, &open));
                }
            },
            '}' | ']' => text += &format!("{}{c}", gap(open.pop().unwrap_or(c), &open)),
            ',' => text += &format!(",{}", gap(open.last().copied().unwrap_or(c), &open)),
            ':' => text += colon,
            _ => text.push(c),
        }
    }
    text
}
