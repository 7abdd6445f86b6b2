//! How pickles encode names, integers and strings.

/// Longer integers are shown in hexadecimal, since decimal takes quadratic time.
const MAX_DECIMAL_BYTES: usize = 64;

/// `module.name`, with one name for the modules that moved between versions.
pub fn global(module: &str, name: &str) -> String {
    let module = match module {
        "__builtin__" => "builtins",
        "copy_reg" => "copyreg",
        "pathlib._local" => "pathlib",
        _ => module,
    };
    let name = match (module, name) {
        ("builtins", "unicode") => "str",
        ("builtins", "long") => "int",
        ("builtins", "xrange") => "range",
        _ => name,
    };
    match module.strip_prefix("numpy._core") {
        Some(inner) => format!("numpy.core{inner}.{name}"),
        None => format!("{module}.{name}"),
    }
}

/// The digits of a little-endian two's-complement integer.
pub fn integer(bytes: &[u8]) -> String {
    let (mut magnitude, is_negative) = (bytes.to_vec(), bytes.last().is_some_and(|&top| top > 127));
    if is_negative {
        let mut carry = true;
        for byte in &mut magnitude {
            (*byte, carry) = (!*byte).overflowing_add(carry.into());
        }
    }
    let sign = if is_negative { "-" } else { "" };
    if bytes.len() > MAX_DECIMAL_BYTES {
        let digits: String = magnitude.iter().rev().map(|byte| format!("{byte:02x}")).collect();
        return format!("{sign}0x{digits}");
    }
    let mut digits = Vec::new();
    while digits.is_empty() || magnitude.iter().any(|&byte| byte != 0) {
        let mut remainder = 0;
        for byte in magnitude.iter_mut().rev() {
            let dividend = remainder * 256 + u32::from(*byte);
            (*byte, remainder) = ((dividend / 10) as u8, dividend % 10);
        }
        digits.extend(char::from_digit(remainder, 10));
    }
    sign.chars().chain(digits.into_iter().rev()).collect()
}

/// Python's `raw-unicode-escape`: Latin-1, with `\uXXXX` and `\UXXXXXXXX`.
pub fn unicode(mut rest: &[u8]) -> String {
    let mut text = String::new();
    while let Some(&byte) = rest.first() {
        let escaped = match rest {
            [b'\\', b'u', digits @ ..] => number(digits, 4, 16).zip(Some(6)),
            [b'\\', b'U', digits @ ..] => number(digits, 8, 16).zip(Some(10)),
            _ => None,
        };
        let letter = escaped.and_then(|(code, len)| char::from_u32(code).zip(Some(len)));
        let (letter, len) = letter.unwrap_or((byte.into(), 1));
        text.push(letter);
        rest = &rest[len..];
    }
    text
}

/// The bytes of a Python 2 string literal.
pub fn quoted(literal: &[u8]) -> Option<Vec<u8>> {
    let (quote, rest) = literal.split_first().filter(|(quote, _)| b"'\"".contains(quote))?;
    let (mut rest, mut bytes) = (rest.strip_suffix(&[*quote])?, Vec::new());
    while !rest.is_empty() {
        let (byte, len) = match rest {
            [b'\\', b'x', digits @ ..] => (number(digits, 2, 16)? as u8, 4),
            [b'\\', b'0'..=b'3', ..] => (number(&rest[1..], 3, 8)? as u8, 4),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', same @ (b'\\' | b'\'' | b'"'), ..] => (*same, 2),
            [b'\\', ..] => return None,
            _ => (rest[0], 1),
        };
        bytes.push(byte);
        rest = &rest[len..];
    }
    Some(bytes)
}

fn number(digits: &[u8], count: usize, radix: u32) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits.get(..count)?).ok()?, radix).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_and_escapes_read_as_in_python() {
        for number in [0, -1, 255, -256, i128::MAX, i128::MIN] {
            assert_eq!(integer(&number.to_le_bytes()), number.to_string());
        }
        assert_eq!(integer(&[]), "0");
        assert_eq!(unicode(b"caf\xe9 \\u005c\\u4e16\\U0001f600"), "café \\世😀");
        assert_eq!(quoted(br"'a\x00\n\'\\\101'").unwrap(), b"a\0\n'\\A");
    }
}
