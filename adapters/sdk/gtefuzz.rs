//! Makes a GTE written in Rust a gtefuzz target. No dependencies. MIT licence.
//!
//! ```ignore
//! mod gtefuzz;
//!
//! impl gtefuzz::Gte for MyGte {
//!     fn put(&mut self, reg: u32, value: u32) { /* as MTC2 (0-31) or CTC2 (32-63) */ }
//!     fn get(&mut self, reg: u32) -> u32 { /* as MFC2 or CFC2 */ }
//!     fn command(&mut self, word: u32) { /* the 25-bit command word */ }
//! }
//!
//! fn main() -> std::io::Result<()> { gtefuzz::serve("my-emulator", &mut MyGte::new()) }
//! ```
//!
//! Your code may print freely: while serving, standard output goes to standard error.

use std::fs::File;
use std::io::{self, Read, Write};

pub trait Gte {
    fn put(&mut self, reg: u32, value: u32);
    fn get(&mut self, reg: u32) -> u32;
    fn command(&mut self, word: u32);
}

/// Answers requests until gtefuzz closes the stream.
pub fn serve(name: &str, gte: &mut impl Gte) -> io::Result<()> {
    let mut output = take_stdout()?;
    let name: String = name.chars().take(63).collect();
    output.write_all(b"\0GTEFUZZ")?;
    let greeting = b"\x83\xa8protocol\x01\xa6newest\x02\xa4name\xd9";
    send(&mut output, &[greeting, &[name.len() as u8], name.as_bytes()])?;

    let (mut prefix, mut message) = ([0; 4], Vec::new());
    while io::stdin().read_exact(&mut prefix).is_ok() {
        message.resize(u32::from_le_bytes(prefix) as usize, 0);
        io::stdin().read_exact(&mut message)?;
        let mut rest = &message[1..];
        let [serial, count, depth] = [(); 3].map(|_| number(&mut rest));
        let [state, ops, values] = [(); 3].map(|_| bin(&mut rest));
        let masks = if rest.is_empty() { &[0xff; 16] } else { bin(&mut rest) };
        let [loads, reads] = [&masks[..8], &masks[8..]].map(chosen);

        // Every array has a row a register or step, and a column a case.
        let mut answers = vec![0; 4 * count * (depth + reads.len())];
        for case in 0..count {
            let at = |row: usize| 4 * (row * count + case)..4 * (row * count + case + 1);
            let load = |words: &[u8], row| {
                let mut bytes = [0; 4];
                bytes.copy_from_slice(&words[at(row)]);
                u32::from_le_bytes(bytes)
            };
            for (row, &reg) in loads.iter().enumerate() {
                if !state.is_empty() && ![15, 28, 29, 31].contains(&reg) {
                    gte.put(reg, load(state, row));
                }
            }
            for step in 0..depth {
                let (op, value) = (load(ops, step), load(values, step));
                match op >> 8 {
                    1 => gte.put(op & 63, value),
                    2 => gte.command(value),
                    3 => answers[at(step)].copy_from_slice(&gte.get(op & 63).to_le_bytes()),
                    _ => {}
                }
            }
            for (row, &reg) in reads.iter().enumerate() {
                answers[at(depth + row)].copy_from_slice(&gte.get(reg).to_le_bytes());
            }
        }
        let [serial, size] = [serial, answers.len()].map(|n| (n as u32).to_be_bytes());
        send(&mut output, &[b"\x92\xce", &serial, b"\xc6", &size, &answers])?;
    }
    Ok(())
}

fn chosen(mask: &[u8]) -> Vec<u32> {
    (0..64).filter(|reg| mask[*reg as usize / 8] >> (reg % 8) & 1 == 1).collect()
}

fn send(output: &mut File, parts: &[&[u8]]) -> io::Result<()> {
    let message = parts.concat();
    output.write_all(&(message.len() as u32).to_le_bytes())?;
    output.write_all(&message)
}

/// A msgpack unsigned integer, or the length of a bin.
fn number(rest: &mut &[u8]) -> usize {
    let tag = take(rest, 1)[0];
    if tag < 0x80 {
        return tag as usize;
    }
    take(rest, 1 << (tag & 3)).iter().fold(0, |value, &byte| value << 8 | byte as usize)
}

fn bin<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let size = number(rest);
    take(rest, size)
}

fn take<'a>(rest: &mut &'a [u8], size: usize) -> &'a [u8] {
    let (head, tail) = rest.split_at(size);
    *rest = tail;
    head
}

#[cfg(unix)]
fn take_stdout() -> io::Result<File> {
    use std::os::fd::AsFd;
    unsafe extern "C" {
        fn dup2(old: i32, new: i32) -> i32;
    }
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    unsafe { dup2(2, 1) };
    Ok(output.into())
}

#[cfg(windows)]
fn take_stdout() -> io::Result<File> {
    use std::os::windows::io::{AsHandle, AsRawHandle, RawHandle};
    const STD_OUTPUT_HANDLE: u32 = -11i32 as u32;
    unsafe extern "system" {
        fn SetStdHandle(which: u32, handle: RawHandle) -> i32;
    }
    let output = io::stdout().as_handle().try_clone_to_owned()?;
    unsafe { SetStdHandle(STD_OUTPUT_HANDLE, io::stderr().as_raw_handle()) };
    Ok(output.into())
}
