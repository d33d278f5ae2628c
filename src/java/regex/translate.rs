//! Rewrites a Java pattern so that Rust's engines match the same texts. Flags are applied here and
//! every literal is written by its code, so nothing depends on where the two syntaxes differ.

use std::collections::HashMap;
use std::iter::Peekable;
use std::str::Chars;

/// What the pattern will be run on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// Text that is not empty and holds no line end.
    OneLine,
    AnyText,
}

#[derive(Default)]
pub struct Translation {
    pub text: String,
    pub backtracks: bool,
    /// Whether the translation depends on the [`Subject`].
    pub has_line_anchor: bool,
    pub group_count: usize,
    pub group_names: HashMap<String, usize>,
}

pub fn translate(pattern: &str, subject: Subject) -> Result<Translation, String> {
    let pattern = spell_out_quotes(pattern);
    let mut translator = Translator {
        chars: pattern.chars().peekable(),
        subject,
        flags: Flags::default(),
        outer_flags: Vec::new(),
        out: Translation::default(),
    };
    while let Some(c) = translator.next() {
        let piece = translator.piece(c)?;
        translator.out.text += &piece;
    }
    if translator.outer_flags.is_empty() { Ok(translator.out) } else { Err("a `(` is never closed".into()) }
}

/// Turns each character between `\Q` and `\E` into an escape of its own.
fn spell_out_quotes(pattern: &str) -> String {
    let mut out = String::new();
    let mut is_quoted = false;
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        if c == '\\' && chars.next_if_eq(&if is_quoted { 'E' } else { 'Q' }).is_some() {
            is_quoted = !is_quoted;
        } else if is_quoted {
            out += &code(c);
        } else {
            out.push(c);
            out.extend(chars.next_if(|_| c == '\\'));
        }
    }
    out
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    unix_lines: bool,
    multiline: bool,
    dot_all: bool,
    unicode_case: bool,
    comments: bool,
    unicode_classes: bool,
}

/// What stands for one character, inside brackets or out.
enum Member {
    Literal(char),
    /// With its brackets.
    Class(String),
}

struct Translator<'a> {
    chars: Peekable<Chars<'a>>,
    subject: Subject,
    flags: Flags,
    /// What each open group goes back to.
    outer_flags: Vec<Flags>,
    out: Translation,
}

impl Translator<'_> {
    fn next(&mut self) -> Option<char> {
        loop {
            match self.chars.next()? {
                '#' if self.flags.comments => drop(self.chars.find(|&c| c == '\n')),
                c if self.flags.comments && c.is_ascii_whitespace() => {}
                c => return Some(c),
            }
        }
    }

    fn eat(&mut self, c: char) -> bool {
        self.chars.next_if_eq(&c).is_some()
    }

    fn until(&mut self, end: char) -> String {
        self.chars.by_ref().take_while(|&c| c != end).collect()
    }

    fn piece(&mut self, c: char) -> Result<String, String> {
        Ok(match c {
            '(' => self.open_group()?,
            ')' => {
                self.flags = self.outer_flags.pop().ok_or("a `)` closes nothing")?;
                ")".into()
            }
            '[' => self.class()?,
            '|' => "|".into(),
            '*' | '+' | '?' | '{' => self.quantifier(c)?,
            '.' if self.flags.dot_all => "(?s:.)".into(),
            '.' => format!("[^{}]", self.line_ends()),
            '^' if self.flags.multiline => {
                self.line_anchor(r"\A", format!(r"(?:\A|(?<=[{}]))(?!\z)", self.line_ends()))
            }
            '^' => r"\A".into(),
            '$' if self.flags.multiline => self.line_anchor(r"\z", format!(r"(?=[{}]|\z)", self.line_ends())),
            '$' => self.end_of_last_line(),
            '\\' => self.escape()?,
            c => self.folded(&self.range(c, c)),
        })
    }

    fn line_ends(&self) -> &'static str {
        if self.flags.unix_lines { r"\n" } else { r"\n\r\x{85}\x{2028}\x{2029}" }
    }

    fn end_of_last_line(&mut self) -> String {
        let pair = if self.flags.unix_lines { "" } else { r"\r\n|" };
        self.line_anchor(r"\z", format!(r"(?=(?:{pair}[{}])?\z)", self.line_ends()))
    }

    fn line_anchor(&mut self, for_one_line: &str, for_any_text: String) -> String {
        self.out.has_line_anchor = true;
        match self.subject {
            Subject::OneLine => for_one_line.into(),
            Subject::AnyText if self.flags.unix_lines => for_any_text,
            // CRLF is one line end, with no place in between.
            Subject::AnyText => format!(r"(?:{for_any_text}(?!(?<=\r)\n))"),
        }
    }

    fn quantifier(&mut self, c: char) -> Result<String, String> {
        let mut text = String::from(c);
        if c == '{' {
            let is_closed = self.chars.clone().any(|c| c == '}');
            let counts = self.until('}');
            let (least, most) = counts.split_once(',').unwrap_or((&counts, ""));
            if !is_closed || least.parse::<u32>().is_err() || !most.bytes().all(|byte| byte.is_ascii_digit())
            {
                return Err(r"a `{` begins no count such as `{4}`; for the character, write `\\{`".into());
            }
            text += &(counts + "}");
        }
        let modifier = self.chars.next_if(|c| matches!(c, '?' | '+'));
        self.out.backtracks |= modifier == Some('+');
        text.extend(modifier);
        Ok(text)
    }

    fn open_group(&mut self) -> Result<String, String> {
        self.outer_flags.push(self.flags);
        if self.eat('?') {
            let behind = if self.eat('<') { "<" } else { "" };
            if let Some(kind) = self.chars.next_if(|c| matches!(c, '=' | '!' | '>')) {
                self.out.backtracks = true;
                return Ok(format!("(?{behind}{kind}"));
            }
            if behind.is_empty() {
                return self.set_flags();
            }
            let name = self.until('>');
            self.out.group_names.insert(name, self.out.group_count + 1);
        }
        self.out.group_count += 1;
        Ok("(".into())
    }

    fn set_flags(&mut self) -> Result<String, String> {
        let mut on = true;
        loop {
            let flags = &mut self.flags;
            match self.chars.next().ok_or("a `(` is never closed")? {
                '-' => on = false,
                'i' => flags.ignores_case = on,
                'd' => flags.unix_lines = on,
                'm' => flags.multiline = on,
                's' => flags.dot_all = on,
                'u' => flags.unicode_case = on,
                'x' => flags.comments = on,
                'U' => {
                    flags.unicode_classes = on;
                    flags.unicode_case = on;
                }
                ':' => return Ok("(?:".into()),
                ')' => {
                    self.outer_flags.pop();
                    return Ok(String::new());
                }
                other => return Err(format!("`{other}` is not a flag")),
            }
        }
    }

    /// An escape outside brackets.
    fn escape(&mut self) -> Result<String, String> {
        let Some(c) = self.chars.next_if(|c| "AzZbBGRk123456789".contains(*c)) else {
            return Ok(match self.escaped_member()? {
                Member::Literal(c) => self.folded(&self.range(c, c)),
                Member::Class(class) => self.folded(&class),
            });
        };
        self.out.backtracks |= !"AzZbBR".contains(c);
        let group = match c {
            'Z' => return Ok(self.end_of_last_line()),
            'R' => return Ok(r"(?:\r\n|[\n-\r\x{85}\x{2028}\x{2029}])".into()),
            'k' if self.eat('<') => {
                let name = self.until('>');
                *self.out.group_names.get(&name).ok_or_else(|| format!("no group is named `{name}`"))?
            }
            '1'..='9' => group_number(c, &mut self.chars, self.out.group_count),
            _ => return Ok(format!(r"\{c}")),
        };
        Ok(format!(r"(?{}:\{group})", if self.flags.ignores_case { "i" } else { "" }))
    }

    fn class(&mut self) -> Result<String, String> {
        let mut text = String::new();
        let mut depth = 0;
        let mut c = '[';
        loop {
            match c {
                '[' => {
                    depth += 1;
                    text += if self.eat('^') { "[^" } else { "[" };
                    if self.eat(']') {
                        text += &code(']');
                    }
                }
                ']' if depth == 1 => return Ok(self.folded(&(text + "]"))),
                ']' => {
                    depth -= 1;
                    text.push(']');
                }
                '&' if self.eat('&') => text += "&&",
                _ => text += &self.member_or_range(c)?,
            }
            c = self.next().ok_or("a `[` is never closed")?;
        }
    }

    fn member_or_range(&mut self, c: char) -> Result<String, String> {
        let first = match self.member(c)? {
            Member::Literal(first) => first,
            Member::Class(class) => return Ok(class),
        };
        let mut ahead = self.chars.clone();
        if ahead.next() != Some('-') || matches!(ahead.next(), None | Some('[' | ']')) {
            return Ok(self.range(first, first));
        }
        match self.chars.nth(1).map(|c| self.member(c)).transpose()? {
            Some(Member::Literal(last)) if first <= last => Ok(self.range(first, last)),
            _ => Err(format!("the range from `{first}` is not valid")),
        }
    }

    fn member(&mut self, c: char) -> Result<Member, String> {
        if c == '\\' { self.escaped_member() } else { Ok(Member::Literal(c)) }
    }

    fn escaped_member(&mut self) -> Result<Member, String> {
        let c = self.chars.next().ok_or("it ends in a backslash")?;
        let class = |members: &str| {
            Ok(Member::Class(format!("[{}{members}]", if c.is_ascii_uppercase() { "^" } else { "" })))
        };
        let literal = match c {
            'd' | 'D' | 'w' | 'W' | 's' | 'S' if self.flags.unicode_classes => {
                return Ok(Member::Class(format!(r"[\{c}]")));
            }
            'd' | 'D' => return class("0-9"),
            'w' | 'W' => return class("0-9A-Za-z_"),
            's' | 'S' => return class(r"\x20\t-\r"),
            'h' | 'H' => return class(r"\t\x{180e}\p{Zs}"),
            'v' | 'V' => return class(r"\n-\r\x{85}\x{2028}\x{2029}"),
            'p' | 'P' => {
                let name =
                    if self.eat('{') { self.until('}') } else { self.chars.next().into_iter().collect() };
                return class(&property(&name, self.flags.ignores_case));
            }
            't' => Some('\t'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            'f' => Some('\x0c'),
            'a' => Some('\x07'),
            'e' => Some('\x1b'),
            'c' => self.chars.next().and_then(|c| char::from_u32(u32::from(c) ^ 64)),
            '0' => {
                let most = if self.chars.peek().is_some_and(|c| *c <= '3') { 3 } else { 2 };
                self.number(8, most).and_then(char::from_u32)
            }
            'x' if self.eat('{') => u32::from_str_radix(&self.until('}'), 16).ok().and_then(char::from_u32),
            'x' => self.number(16, 2).and_then(char::from_u32),
            'u' => self.utf16(),
            c => Some(c).filter(|c| !c.is_ascii_alphanumeric()),
        };
        literal.map(Member::Literal).ok_or_else(|| format!(r"the escape `\{c}` is not valid"))
    }

    fn number(&mut self, radix: u32, most_digits: usize) -> Option<u32> {
        let digits = std::iter::from_fn(|| self.chars.next_if(|c| c.is_digit(radix))).take(most_digits);
        u32::from_str_radix(&digits.collect::<String>(), radix).ok()
    }

    fn utf16(&mut self) -> Option<char> {
        let mut units = vec![self.number(16, 4)? as u16];
        if (0xd800..0xdc00).contains(&units[0]) && self.eat('\\') && self.eat('u') {
            units.push(self.number(16, 4)? as u16);
        }
        char::decode_utf16(units).next()?.ok()
    }

    /// A class of these characters, and of the other case of those that are ASCII letters if case is ignored.
    fn range(&self, first: char, last: char) -> String {
        let letters = (first..=last.min('z')).filter(|c| self.flags.ignores_case && c.is_ascii_alphabetic());
        let others: String = letters.map(|letter| char::from(letter as u8 ^ 0x20)).collect();
        format!("[{}-{}{others}]", code(first), code(last))
    }

    fn folded(&self, class: &str) -> String {
        if self.flags.ignores_case && self.flags.unicode_case {
            format!("(?i:{class})")
        } else {
            class.into()
        }
    }
}

/// Java takes further digits only for as long as there is such a group.
pub fn group_number(first: char, chars: &mut Peekable<Chars>, group_count: usize) -> usize {
    let longer = |number: usize, c: char| Some(number * 10 + c.to_digit(10)? as usize);
    let mut number = longer(0, first).unwrap_or_default();
    while let Some(next) = chars.peek().and_then(|&c| longer(number, c)).filter(|next| *next <= group_count) {
        number = next;
        chars.next();
    }
    number
}

/// Java's POSIX classes are ASCII only; the other names are Unicode's.
fn property(name: &str, ignores_case: bool) -> String {
    match name {
        "Lower" | "Upper" if ignores_case => "[:alpha:]".into(),
        "Lower" | "Upper" | "ASCII" | "Alpha" | "Digit" | "Alnum" | "Punct" | "Graph" | "Print" | "Blank"
        | "Cntrl" | "XDigit" | "Space" => format!("[:{}:]", name.to_ascii_lowercase()),
        "javaLowerCase" => r"\p{Lowercase}".into(),
        "javaUpperCase" => r"\p{Uppercase}".into(),
        "javaLetter" => r"\p{L}".into(),
        "javaDigit" => r"\p{Nd}".into(),
        "javaLetterOrDigit" => r"\p{L}\p{Nd}".into(),
        "javaWhitespace" => r"[\t-\r\x1c-\x1f\p{Z}&&[^\xa0\x{2007}\x{202f}]]".into(),
        "InBasicLatin" => r"\x00-\x7f".into(),
        "InCJKUnifiedIdeographs" | "InCJK_UNIFIED_IDEOGRAPHS" => r"\x{4e00}-\x{9fff}".into(),
        _ => format!(r"\p{{{}}}", name.strip_prefix("Is").unwrap_or(name)),
    }
}

fn code(c: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(c))
}
