//! Estimates how many tokens a text takes, without any model's vocabulary.
//!
//! Four characters a token holds only for prose. Numbers, hashes and Chinese take two to four times as many.
//! So the text is split as tokenizers split it, and each piece is priced a little above its usual cost.

/// Longer runs are split, so that a text can be cut inside one.
const MAX_PIECE_LENGTH: usize = 16;

pub fn estimate(text: &str) -> usize {
    pieces(text).map(|(_, cost)| cost).sum()
}

/// The longest beginning of the text that fits in `budget` tokens.
pub fn beginning(text: &str, budget: usize) -> &str {
    let mut length = 0;
    let mut spent = 0;
    for (piece_length, cost) in pieces(text) {
        spent += cost;
        if spent > budget {
            break;
        }
        length += piece_length;
    }
    &text[..length]
}

/// The length in bytes and the cost of each piece.
fn pieces(mut text: &str) -> impl Iterator<Item = (usize, usize)> {
    std::iter::from_fn(move || {
        let (length, cost) = first_piece(text)?;
        text = &text[length..];
        Some((length, cost))
    })
}

fn first_piece(text: &str) -> Option<(usize, usize)> {
    let first = text.chars().next()?;
    let bytes = text.as_bytes();
    let run_length = |belongs: &dyn Fn(&u8) -> bool| {
        1 + bytes[1..].iter().take(MAX_PIECE_LENGTH - 1).take_while(|byte| belongs(byte)).count()
    };
    let next = bytes.get(1).copied().unwrap_or_default();
    Some(match first {
        // A space is part of the word that follows it.
        ' ' if next.is_ascii_alphabetic() => (1, 0),
        'A'..='Z' if next.is_ascii_uppercase() => {
            let length = run_length(&u8::is_ascii_uppercase);
            (length, length / 2 + 1)
        }
        'a'..='z' | 'A'..='Z' => {
            let length = run_length(&u8::is_ascii_lowercase);
            let touches_a_digit = bytes.get(length).is_some_and(u8::is_ascii_digit);
            let is_word = !touches_a_digit && looks_like_a_word(&bytes[..length]);
            (length, if is_word { length.div_ceil(5) } else { (length * 5).div_ceil(8) })
        }
        '0'..='9' => (run_length(&u8::is_ascii_digit).min(3), 1),
        ' ' | '\t' | '\n' | '-' | '=' | '*' | '#' => (run_length(&|byte| *byte == bytes[0]).min(8), 1),
        _ if first.len_utf8() == 4 => (4, 3),
        // Symbols take more tokens than letters do.
        _ if !first.is_ascii() && !first.is_alphabetic() => (first.len_utf8(), 2),
        _ => (first.len_utf8(), 1),
    })
}

/// Letters with few vowels, or a whole piece of them, are unlikely to be a word that a model knows.
fn looks_like_a_word(letters: &[u8]) -> bool {
    let vowels = letters.iter().filter(|letter| b"aeiouy".contains(&letter.to_ascii_lowercase())).count();
    vowels * 4 >= letters.len() && letters.len() < MAX_PIECE_LENGTH
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dense_text_costs_more_than_prose() {
        assert_eq!(estimate("the cat sat on the mat"), 6);
        assert_eq!(estimate("1234567"), 3);
        assert_eq!(estimate("9f86d081"), 5);
        assert_eq!(estimate("查询天气"), 4);
    }

    #[test]
    fn a_beginning_ends_between_characters() {
        assert_eq!(beginning("查询天气", 3), "查询天");
        assert_eq!(beginning("short", 9), "short");
    }
}
