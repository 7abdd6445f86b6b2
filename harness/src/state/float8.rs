//! The 8-bit floating-point formats.

/// Named for its exponent and mantissa bits. `Fnuz` has no infinity and no negative zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Float8 {
    /// PyTorch's `float8_e4m3fn`, which has no infinity.
    E4M3,
    E4M3Fnuz,
    E5M2,
    E5M2Fnuz,
    /// Powers of two, with no sign and no zero.
    E8M0,
}

use Float8::*;

impl Float8 {
    pub fn decode(self, byte: u8) -> f64 {
        let sign = if byte < 0x80 || self == E8M0 { 1.0 } else { -1.0 };
        match (self, byte) {
            (E4M3, 0x7f | 0xff) | (E4M3Fnuz | E5M2Fnuz, 0x80) | (E8M0, 0xff) => f64::NAN,
            (E5M2, 0x7d..=0x7f | 0xfd..) => f64::NAN,
            (E5M2, 0x7c | 0xfc) => sign * f64::INFINITY,
            (E8M0, _) => self.magnitude(byte),
            _ => sign * self.magnitude(byte & 0x7f),
        }
    }

    /// The nearest element, ties to even. What is too large becomes infinity, or NaN without one.
    pub fn encode(self, value: f64) -> u8 {
        let (overflow, nan) = match self {
            E4M3 => (0x7f, 0x7f),
            E5M2 => (0x7c, 0x7f),
            E4M3Fnuz | E5M2Fnuz => (0x80, 0x80),
            E8M0 => (0xff, 0xff),
        };
        if value.is_nan() {
            return nan;
        }
        let (mut code, mut end) = (0, overflow);
        while code < end {
            let middle = code + (end - code) / 2;
            let boundary = self.magnitude(middle).midpoint(self.magnitude(middle + 1));
            let is_above = value.abs() > boundary || (value.abs() == boundary && middle % 2 == 1);
            (code, end) = if is_above { (middle + 1, end) } else { (code, middle) };
        }
        let is_unsigned = self == E8M0 || (nan == 0x80 && code == 0);
        if value.is_sign_negative() && !is_unsigned { code | 0x80 } else { code }
    }

    /// What the bits after the sign would mean if none were kept for infinity and NaN.
    fn magnitude(self, code: u8) -> f64 {
        let (bits, bias) = match self {
            E4M3 => (3, 7),
            E4M3Fnuz => (3, 8),
            E5M2 => (2, 15),
            E5M2Fnuz => (2, 16),
            E8M0 => (0, 127),
        };
        let (exponent, fraction) = (u64::from(code >> bits), code & ((1 << bits) - 1));
        let is_normal = exponent > 0 || self == E8M0;
        let (exponent, lead) = if is_normal { (exponent, 1 << bits) } else { (1, 0) };
        f64::from(lead + fraction) * f64::from_bits((1023 + exponent - bias - bits) << 52)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_element_survives_a_round_trip_and_the_ranges_are_pytorchs() {
        let ranges = [
            (E4M3, -9, 448.0),
            (E4M3Fnuz, -10, 240.0),
            (E5M2, -16, 57344.0),
            (E5M2Fnuz, -17, 57344.0),
            (E8M0, -127, 2_f64.powi(127)),
        ];
        for (format, least, most) in ranges {
            let mut positive = Vec::new();
            for byte in 0..=255 {
                let value = format.decode(byte);
                assert!(value.is_nan() || format.encode(value) == byte, "{format:?} {byte}");
                positive.extend(Some(value).filter(|value| value.is_finite() && *value > 0.0));
            }
            assert_eq!((positive[0], positive[positive.len() - 1]), (2_f64.powi(least), most));
        }
        assert_eq!([17.0, 19.0].map(|tie| E4M3.decode(E4M3.encode(tie))), [16.0, 20.0]);
    }
}
