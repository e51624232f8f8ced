//! What OpenSM's files have in common: comments, numbers and keywords.

/// The lines that hold more than a comment, numbered from 1 and trimmed.
pub(super) fn content_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    lines(text).filter_map(|(number, line)| {
        let content = line.split('#').next()?.trim_matches(is_blank);
        (!content.is_empty()).then_some((number, content))
    })
}

/// Takes a lone CR for a line's end too, or a comment would swallow the file.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r')))
}

/// A byte-order mark turns up in the middle of files that were joined.
pub(super) fn is_blank(character: char) -> bool {
    character.is_whitespace() || character == '\u{FEFF}'
}

/// As C writes it: hexadecimal after `0x`, octal after `0`, else decimal.
pub fn number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', _, ..] => (&text[1..], 8),
        _ => (text, 10),
    };
    u64::from_str_radix(digits, radix).ok()?.try_into().ok()
}

/// Sixteen digits with no `0x` are surely hexadecimal, yet OpenSM would read them otherwise.
pub(super) fn guid(text: &str) -> Result<u64, String> {
    let is_ambiguous = text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_digit());
    number(text)
        .filter(|&guid| guid != 0 && !is_ambiguous)
        .ok_or_else(|| format!("{} is not a GUID; write it like 0x0002c90300001234", quote(text)))
}

/// OpenSM knows each keyword in one spelling, so with another, the fabric is not what the file seems to say.
/// Either reading could cut hosts off or let tenants meet. `fate` is what OpenSM does with the word.
pub(super) fn miscased(word: &str, proper: &str, fate: &str) -> String {
    format!("letter case counts, and OpenSM {fate}; write {proper} for {} if that is meant", quote(word))
}

/// Short enough for a message, whatever the file holds.
pub fn quote(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(40)];
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}

/// The one of `known` that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word[..word.floor_char_boundary(64)].to_lowercase();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name));
    scored
        .filter(|&(score, _)| score > 0.8)
        .max_by(|one, other| one.0.total_cmp(&other.0))
        .map(|(_, name)| name)
}
