//! Reads PTX into instructions whose operands are all rows of a warp's registers.

use std::collections::HashMap;

use crate::machine::opcodes::{self, Action};
use crate::trap::{Kind, Result, Trap, require};

/// The registers that each launch fills, which take the first rows.
pub const SPECIAL: [&str; 3] = ["%tid.x", "%ntid.x", "%ctaid.x"];

#[derive(Default)]
pub struct Function {
    pub name: String,
    /// Where each parameter that is a pointer lies in the arguments.
    pub pointers: Vec<usize>,
    pub argument_bytes: usize,
    pub shared_bytes: usize,
    pub most_threads: Option<usize>,
    /// A row is 32 bits for each thread of a warp. A 64-bit value takes two, low half first.
    pub rows: usize,
    /// The rows that hold literals and addresses.
    pub constants: Vec<(usize, u32)>,
    pub code: Vec<Instruction>,
}

pub struct Instruction {
    pub action: Action,
    /// A predicate, and the value that lets a thread act.
    pub guard: Option<(usize, bool)>,
    /// Each operand's first row. For a load or a store: the address's, and then each word's.
    pub rows: Vec<usize>,
    /// What is added to the address, or the instruction that a branch goes to.
    pub offset: i64,
    pub text: String,
}

pub fn parse(text: &str) -> Result<Vec<Function>> {
    let lines: Vec<&str> = text.lines().map(|line| line.split("//").next().unwrap_or("")).collect();
    let text = lines.join(" ");
    let mut parts = text.split(".visible .entry ");
    let preamble = parts.next().unwrap_or("");
    let (header, common) = preamble.split_at(preamble.find(".shared").unwrap_or(preamble.len()));
    let header: Vec<&str> = header.split_whitespace().collect();
    let known = header == [".version", "8.0", ".target", "sm_75", ".address_size", "64"];
    require!(known, Ptx, "the header is not that of PTX 8.0 for sm_75 alone");
    parts.map(|entry| Parser::default().function(entry, common)).collect()
}

fn unreadable(text: &str) -> Trap {
    Kind::Ptx.because(format_args!("`{text}` is not understood"))
}

fn number(text: &str) -> Result<usize> {
    text.trim().parse().map_err(|_| unreadable(text))
}

fn literal(text: &str) -> Option<u64> {
    match text.get(..2) {
        Some("0f" | "0d" | "0x") => u64::from_str_radix(&text[2..], 16).ok(),
        _ => text.parse::<i64>().ok().map(|value| value as u64),
    }
}

#[derive(Default)]
struct Parser {
    function: Function,
    /// Each register's first row, and how many it has.
    registers: HashMap<String, (usize, usize)>,
    /// The address of each parameter and shared variable in its own space.
    symbols: HashMap<String, u64>,
    constants: HashMap<u64, usize>,
    labels: HashMap<String, usize>,
}

impl Parser {
    /// `common` declares the shared variables that several kernels use.
    fn function(mut self, entry: &str, common: &str) -> Result<Function> {
        let cut = |text, at| str::split_once(text, at).ok_or_else(|| unreadable("an entry"));
        let (name, rest) = cut(entry, '(')?;
        let (parameters, rest) = cut(rest, ')')?;
        let (directives, body) = cut(rest, '{')?;
        self.function.name = name.trim().into();
        SPECIAL.iter().for_each(|name| self.register(name, 1));
        for parameter in parameters.split(',').filter(|text| !text.trim().is_empty()) {
            let (start, end) = self.variable(parameter, self.function.argument_bytes)?;
            self.function.argument_bytes = end;
            self.function.pointers.extend(parameter.contains(".u64").then_some(start));
        }
        if let Some((_, limit)) = directives.split_once(".maxntid") {
            self.function.most_threads = Some(number(cut(limit, ',')?.0)?);
        }
        let used = |declaration: &&str| {
            let name = declaration.split('[').next().and_then(|text| text.rsplit(' ').next());
            name.is_some_and(|name| body.contains(name))
        };
        for statement in common.split(';').filter(used).chain(body.split(';')) {
            self.statement(statement).map_err(|trap| trap.within(name))?;
        }
        for instruction in &mut self.function.code {
            if matches!(instruction.action, Action::Branch) {
                let label = instruction.text.rsplit(' ').next().unwrap_or("");
                instruction.offset =
                    *self.labels.get(label).ok_or_else(|| unreadable(label))? as i64;
            }
        }
        Ok(self.function)
    }

    fn register(&mut self, name: &str, rows: usize) {
        self.registers.insert(name.into(), (self.function.rows, rows));
        self.function.rows += rows;
    }

    /// Places a variable in a space that is full up to `end`, and gives its start and the new end.
    fn variable(&mut self, text: &str, end: usize) -> Result<(usize, usize)> {
        let words: Vec<&str> =
            text.split([' ', '\t', '[', ']']).filter(|w| !w.is_empty()).collect();
        let (name, align, bytes) = match words[1..] {
            [".align", align, ".b8", name, bytes] => (name, number(align)?, number(bytes)?),
            [".u32" | ".f32", name] => (name, 4, 4),
            [".u64" | ".f64", name] => (name, 8, 8),
            _ => return Err(unreadable(text)),
        };
        let start = end.next_multiple_of(align);
        self.symbols.insert(name.into(), start as u64);
        Ok((start, start + bytes))
    }

    fn statement(&mut self, text: &str) -> Result {
        // A scope only declares a temporary, which then hides the last one of its name.
        let text = text.trim_start_matches(['{', '}', ' ', '\t']);
        if let Some((label, rest)) = text.split_once(':').filter(|_| text.starts_with('$')) {
            self.labels.insert(label.into(), self.function.code.len());
            return self.statement(rest);
        }
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [] | [".pragma", _] => {}
            [".reg", kind, name] => {
                let rows = if kind.ends_with("64") { 2 } else { 1 };
                match name.strip_suffix('>').and_then(|name| name.split_once('<')) {
                    Some((stem, count)) => (0..number(count)?)
                        .for_each(|index| self.register(&format!("{stem}{index}"), rows)),
                    None => self.register(name, rows),
                }
            }
            [".shared", ..] => {
                self.function.shared_bytes = self.variable(text, self.function.shared_bytes)?.1;
            }
            ref words => {
                let instruction = self.instruction(words)?;
                self.function.code.push(instruction);
            }
        }
        Ok(())
    }

    fn instruction(&mut self, words: &[&str]) -> Result<Instruction> {
        let text = words.join(" ");
        let guard = words[0].strip_prefix('@').map(|name| {
            Ok((self.operand(name.trim_start_matches('!'))?.0, !name.starts_with('!')))
        });
        let guard = guard.transpose()?;
        let (opcode, rest) =
            words[usize::from(guard.is_some())..].split_first().ok_or_else(|| unreadable(&text))?;
        let operands = rest.concat();
        let action = opcodes::action(opcode, &operands)
            .ok_or_else(|| Kind::Ptx.because(format_args!("{opcode} is not an allowed opcode")))?;
        let (rows, offset) = match action {
            Action::Branch => (Vec::new(), 0),
            Action::Load(_, words) | Action::Store(_, words) => self.access(&operands, words)?,
            _ => (self.operands(&operands)?.into_iter().map(|(row, _)| row).collect(), 0),
        };
        Ok(Instruction { action, guard, rows, offset, text })
    }

    /// The rows and offset of a load or store of so many words.
    fn access(&mut self, operands: &str, words: usize) -> Result<(Vec<usize>, i64)> {
        let [before, address, after] = operands.split(['[', ']']).collect::<Vec<_>>()[..] else {
            return Err(unreadable(operands));
        };
        let (base, offset) = address.split_once('+').unwrap_or((address, "0"));
        let (base, wide) = self.operand(base)?;
        let values = self.operands(&[before, after].concat())?;
        let each = words / values.len().max(1);
        let fits = wide != Some(1) && values.iter().all(|value| value.1.unwrap_or(each) == each);
        require!(fits, Ptx, "the registers of `{operands}` are of another width than the access");
        let rows = values.iter().flat_map(|&(row, _)| row..row + each);
        let offset = literal(offset).ok_or_else(|| unreadable(address))?;
        Ok(([base].into_iter().chain(rows).collect(), offset as i64))
    }

    fn operands(&mut self, text: &str) -> Result<Vec<(usize, Option<usize>)>> {
        let names = text.split([',', '|', '{', '}']).filter(|name| !name.is_empty());
        names.map(|name| self.operand(name)).collect()
    }

    /// An operand's first row, and for a register how many it has. A constant suits any width.
    fn operand(&mut self, text: &str) -> Result<(usize, Option<usize>)> {
        if let Some(&(row, rows)) = self.registers.get(text) {
            return Ok((row, Some(rows)));
        }
        let value = self.symbols.get(text).copied().or(literal(text));
        let value = value.ok_or_else(|| unreadable(text))?;
        let Function { rows, constants, .. } = &mut self.function;
        let row = self.constants.entry(value).or_insert_with(|| {
            constants.extend([(*rows, value as u32), (*rows + 1, (value >> 32) as u32)]);
            std::mem::replace(rows, *rows + 2)
        });
        Ok((*row, None))
    }
}
