//! Reads the values of attributes and settings the way NCCL does.

/// An integer in C's notation, where `0x` opens a hexadecimal number and `0` an octal one. A hash
/// that is too large for a signed number keeps its bits.
pub(super) fn c_integer(text: &str) -> Option<i64> {
    let text = text.trim_ascii();
    let (sign, digits) = match text.strip_prefix('-') {
        Some(digits) => (-1, digits),
        None => (1, text),
    };
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', _, ..] => (8, digits),
        _ => (10, digits),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    Some((magnitude as i64).wrapping_mul(sign))
}

/// A PCI bus id as a number: `0000:1a:00.0` is 0x1a000.
pub(super) fn bus_number(text: &str) -> Option<i64> {
    let is_digit = |character: &char| !matches!(character, ':' | '.');
    let mut digits = text.trim_ascii().chars().filter(is_digit).peekable();
    digits.peek()?;
    let mut number = 0_i64;
    for digit in digits {
        number = number.checked_mul(16)? + i64::from(digit.to_digit(16)?);
    }
    Some(number)
}

/// The gigatransfers a second that a PCI `link_speed` states.
///
/// ```
/// use nccl_analysis::topology::transfer_rate;
///
/// assert_eq!(transfer_rate("16.0 GT/s PCIe"), Some(16.0));
/// assert_eq!(transfer_rate("Unknown"), None);
/// ```
pub fn transfer_rate(link_speed: &str) -> Option<f64> {
    let (number, _) = link_speed.split_once("GT/s")?;
    number.trim_ascii().parse().ok()
}
