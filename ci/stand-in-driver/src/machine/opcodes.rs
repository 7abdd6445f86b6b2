//! The allowed opcodes, and what each does.
//!
//! A floating-point opcode is here only if IEEE 754 fixes its result and the assembler may not fuse
//! it with another. That leaves out `.approx`, `.full`, `.ftz`, arithmetic without `.rn`, `min`,
//! `max`, and the atomics. Comparing values could not catch those, since only a GPU would differ.

use half::f16;

use super::registers::Operands;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Arguments,
    Global,
    Shared,
}

#[derive(Clone, Copy)]
pub enum Action {
    Compute(fn(Operands)),
    /// Of so many 32-bit words.
    Load(Space, usize),
    Store(Space, usize),
    Shuffle,
    Barrier,
    Branch,
    Return,
}

pub fn action(opcode: &str, operands: &str) -> Option<Action> {
    Some(match opcode {
        "shfl.sync.idx.b32" if operands.contains('|') => Action::Shuffle,
        "bar.sync" if operands == "0" => Action::Barrier,
        "bra" | "bra.uni" => Action::Branch,
        "ret" => Action::Return,
        "mov.b64" if operands.starts_with('{') => Action::Compute(split),
        "mov.b64" if operands.ends_with('}') => {
            Action::Compute(|o| o.two(|low: u32, high: u32| u64::from(low) | u64::from(high) << 32))
        }
        _ if opcode.starts_with("ld.") || opcode.starts_with("st.") => access(opcode)?,
        _ if operands.contains(['{', '|']) => return None,
        _ => Action::Compute(float(opcode).or(integer(opcode)).or(comparison(opcode))?),
    })
}

fn access(opcode: &str) -> Option<Action> {
    let parts: Vec<&str> = opcode.split('.').collect();
    let (action, rest): (fn(usize) -> Action, _) = match &parts[..] {
        ["ld", "param", rest @ ..] => (|words| Action::Load(Space::Arguments, words), rest),
        ["ld", "global", "nc", rest @ ..] | ["ld", "global", rest @ ..] => {
            (|words| Action::Load(Space::Global, words), rest)
        }
        ["ld", "shared", rest @ ..] => (|words| Action::Load(Space::Shared, words), rest),
        ["st", "global", rest @ ..] => (|words| Action::Store(Space::Global, words), rest),
        ["st", "shared", rest @ ..] => (|words| Action::Store(Space::Shared, words), rest),
        _ => return None,
    };
    Some(action(match rest {
        ["u32" | "f32"] => 1,
        ["u64" | "f64"] | ["v2", "u32" | "f32"] => 2,
        ["v2", "u64" | "f64"] | ["v4", "u32" | "f32"] => 4,
        _ => return None,
    }))
}

fn split(mut operands: Operands) {
    let wholes = operands.get::<u64>(2);
    operands.set(0, |lane| wholes[lane] as u32);
    operands.set(1, |lane| (wholes[lane] >> 32) as u32);
}

/// `bfi result, field, into, start, len`.
fn insert_bits(mut operands: Operands) {
    let [field, into, start, len] = [1, 2, 3, 4].map(|operand| operands.get::<u32>(operand));
    operands.set(0, |lane| {
        let (start, len) = (start[lane] & 0xff, len[lane] & 0xff);
        let mask = (!u32::MAX.unbounded_shl(len)).unbounded_shl(start);
        into[lane] & !mask | field[lane].unbounded_shl(start) & mask
    });
}

/// Nearly all the time goes here, and without the instruction each lane would be a call.
fn fused(operands: Operands) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("fma") && is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "fma,avx2")]
        fn with_instruction(operands: Operands) {
            operands.three(f32::mul_add);
        }
        // SAFETY: the processor has both features.
        return unsafe { with_instruction(operands) };
    }
    operands.three(f32::mul_add);
}

fn float(opcode: &str) -> Option<fn(Operands)> {
    Some(match opcode {
        "add.rn.f32" => |o| o.two(|a: f32, b: f32| a + b),
        "sub.rn.f32" => |o| o.two(|a: f32, b: f32| a - b),
        "mul.rn.f32" => |o| o.two(|a: f32, b: f32| a * b),
        "div.rn.f32" => |o| o.two(|a: f32, b: f32| a / b),
        "fma.rn.f32" => fused,
        "rcp.rn.f32" => |o| o.one(f32::recip),
        "sqrt.rn.f32" => |o| o.one(f32::sqrt),
        "abs.f32" => |o| o.one(f32::abs),
        "neg.f32" => |o| o.one(|a: f32| -a),
        "add.rn.f64" => |o| o.two(|a: f64, b: f64| a + b),
        "sub.rn.f64" => |o| o.two(|a: f64, b: f64| a - b),
        "mul.rn.f64" => |o| o.two(|a: f64, b: f64| a * b),
        "div.rn.f64" => |o| o.two(|a: f64, b: f64| a / b),
        "fma.rn.f64" => |o| o.three(f64::mul_add),
        "cvt.f64.f32" => |o| o.one(|a: f32| f64::from(a)),
        "cvt.rn.f32.f64" => |o| o.one(|a: f64| a as f32),
        "cvt.f32.f16" => |o| o.one(|a: u16| f16::from_bits(a).to_f32()),
        "cvt.rn.f16.f32" => |o| o.one(|a: f32| f16::from_f32(a).to_bits()),
        "cvt.rn.f32.s32" => |o| o.one(|a: i32| a as f32),
        "cvt.rn.f32.u32" => |o| o.one(|a: u32| a as f32),
        "cvt.rmi.f32.f32" => |o| o.one(f32::floor),
        "cvt.rzi.u32.f32" => |o| o.one(|a: f32| a as u32),
        _ => return None,
    })
}

/// Shifts stop at the width, as in PTX, where Rust's would wrap.
fn integer(opcode: &str) -> Option<fn(Operands)> {
    Some(match opcode {
        "mov.b32" | "mov.u32" | "mov.f32" | "mov.pred" => |o| o.one(|a: u32| a),
        "mov.b64" | "mov.u64" | "mov.f64" | "cvta.to.global.u64" => |o| o.one(|a: u64| a),
        "selp.b32" | "selp.u32" | "selp.f32" | "selp.u16" => {
            |o| o.three(|a: u32, b, first: bool| if first { a } else { b })
        }
        "selp.b64" | "selp.f64" => |o| o.three(|a: u64, b, first: bool| if first { a } else { b }),
        "cvt.u64.u32" => |o| o.one(|a: u32| u64::from(a)),
        "cvt.u32.u64" => |o| o.one(|a: u64| a as u32),
        "add.s32" => |o| o.two(u32::wrapping_add),
        "add.s64" => |o| o.two(u64::wrapping_add),
        "sub.s32" => |o| o.two(u32::wrapping_sub),
        "mul.lo.s32" => |o| o.two(u32::wrapping_mul),
        "mul.lo.s64" => |o| o.two(u64::wrapping_mul),
        "mul.hi.u32" => |o| o.two(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        "mul.wide.u32" => |o| o.two(|a: u32, b: u32| u64::from(a) * u64::from(b)),
        "mad.lo.s32" => |o| o.three(|a: u32, b, c| a.wrapping_mul(b).wrapping_add(c)),
        "div.u32" => |o| o.two(|a: u32, b| a.checked_div(b).unwrap_or(u32::MAX)),
        "rem.u32" => |o| o.two(|a: u32, b| a.checked_rem(b).unwrap_or(u32::MAX)),
        "min.u32" => |o| o.two(u32::min),
        "max.u32" => |o| o.two(u32::max),
        "shl.b32" => |o| o.two(u32::unbounded_shl),
        "shl.b64" => |o| o.two(u64::unbounded_shl),
        "shr.u32" => |o| o.two(u32::unbounded_shr),
        "shr.s32" => |o| o.two(i32::unbounded_shr),
        "shr.u64" => |o| o.two(u64::unbounded_shr),
        "and.b16" | "and.b32" => |o| o.two(|a: u32, b: u32| a & b),
        "and.b64" => |o| o.two(|a: u64, b: u64| a & b),
        "or.b32" => |o| o.two(|a: u32, b: u32| a | b),
        "or.b64" => |o| o.two(|a: u64, b: u64| a | b),
        "xor.b32" => |o| o.two(|a: u32, b: u32| a ^ b),
        "xor.b64" => |o| o.two(|a: u64, b: u64| a ^ b),
        "not.b32" => |o| o.one(|a: u32| !a),
        "bfi.b32" => insert_bits,
        "and.pred" => |o| o.two(|a: bool, b: bool| a & b),
        "or.pred" => |o| o.two(|a: bool, b: bool| a | b),
        "xor.pred" => |o| o.two(|a: bool, b: bool| a ^ b),
        "not.pred" => |o| o.one(|a: bool| !a),
        _ => return None,
    })
}

fn comparison(opcode: &str) -> Option<fn(Operands)> {
    Some(match opcode.strip_prefix("setp.")? {
        "eq.s16" => |o| o.two(|a: u16, b: u16| a == b),
        "eq.s32" | "eq.b32" => |o| o.two(|a: u32, b: u32| a == b),
        "ne.s32" | "ne.u32" => |o| o.two(|a: u32, b: u32| a != b),
        "eq.s64" => |o| o.two(|a: u64, b: u64| a == b),
        "ne.s64" => |o| o.two(|a: u64, b: u64| a != b),
        "lt.u32" => |o| o.two(|a: u32, b: u32| a < b),
        "le.u32" => |o| o.two(|a: u32, b: u32| a <= b),
        "gt.u32" => |o| o.two(|a: u32, b: u32| a > b),
        "ge.u32" => |o| o.two(|a: u32, b: u32| a >= b),
        "lt.s32" => |o| o.two(|a: i32, b: i32| a < b),
        "gt.s32" => |o| o.two(|a: i32, b: i32| a > b),
        "eq.f32" => |o| o.two(|a: f32, b: f32| a == b),
        "neu.f32" => |o| o.two(|a: f32, b: f32| a != b),
        "lt.f32" => |o| o.two(|a: f32, b: f32| a < b),
        "le.f32" => |o| o.two(|a: f32, b: f32| a <= b),
        "leu.f32" => |o| o.two(|a: f32, b: f32| a <= b || a.is_nan() || b.is_nan()),
        "gt.f32" => |o| o.two(|a: f32, b: f32| a > b),
        "gtu.f32" => |o| o.two(|a: f32, b: f32| a > b || a.is_nan() || b.is_nan()),
        "ge.f32" => |o| o.two(|a: f32, b: f32| a >= b),
        "geu.f32" => |o| o.two(|a: f32, b: f32| a >= b || a.is_nan() || b.is_nan()),
        "nan.f32" => |o| o.two(|a: f32, b: f32| a.is_nan() || b.is_nan()),
        "num.f32" => |o| o.two(|a: f32, b: f32| !a.is_nan() && !b.is_nan()),
        "lt.f64" => |o| o.two(|a: f64, b: f64| a < b),
        "le.f64" => |o| o.two(|a: f64, b: f64| a <= b),
        "nan.f64" => |o| o.two(|a: f64, b: f64| a.is_nan() || b.is_nan()),
        _ => return None,
    })
}
