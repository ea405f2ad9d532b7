//! Makes a GTE written in Rust a gtefuzz target. No dependencies. MIT licence.
//! It needs Rust 1.63, or 1.82 on Windows.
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
//!
//! To let gtefuzz steer by your code's branches and comparisons, build with Rust 1.82 or later and
//!
//! ```text
//! -O --cfg gtefuzz_feedback -C passes=sancov-module -C llvm-args=-sanitizer-coverage-level=3
//! -C llvm-args=-sanitizer-coverage-trace-pc-guard -C llvm-args=-sanitizer-coverage-trace-compares
//! ```
//!
//! With Cargo, put those in RUSTFLAGS and name the target, even if it is your own machine. Otherwise
//! they also reach build scripts and procedural macros, which then cannot be linked.
//!
//! ```sh
//! cargo build --release --target "$(rustc -vV | sed -n 's/^host: //p')"
//! ```
#![allow(dead_code, unknown_lints, unexpected_cfgs)]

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
    let greeting = b"\xa8protocol\x01\xa6newest\x02\xa4name\xd9";
    send(&mut output, &[feedback::GREETING, greeting, &[name.len() as u8], name.as_bytes()])?;

    let (mut prefix, mut message) = ([0; 4], Vec::new());
    while io::stdin().read_exact(&mut prefix).is_ok() {
        message.resize(u32::from_le_bytes(prefix) as usize, 0);
        io::stdin().read_exact(&mut message)?;
        let mut rest = &message[1..];
        let [serial, count, depth] = [(); 3].map(|_| number(&mut rest));
        let [state, ops, values] = [(); 3].map(|_| bin(&mut rest));
        let masks = if rest.is_empty() { &[] } else { bin(&mut rest) };
        let masks = if masks.is_empty() { &[0xff; 16] } else { masks };
        let tracing = rest == [1];
        let [loads, reads] = [&masks[..8], &masks[8..]].map(chosen);

        // Every array has a row a register or step, and a column a case.
        let mut answers = vec![0; 4 * count * (depth + reads.len())];
        for case in 0..count {
            let step_as = |action| feedback::Step::begin(action, case, tracing);
            let at = |row: usize| 4 * (row * count + case)..4 * (row * count + case + 1);
            let load = |words: &[u8], row| {
                let mut bytes = [0; 4];
                bytes.copy_from_slice(&words[at(row)]);
                u32::from_le_bytes(bytes)
            };
            for (row, &reg) in loads.iter().enumerate() {
                if !state.is_empty() && ![15, 28, 29, 31].contains(&reg) {
                    let _step = step_as(0x100 | reg);
                    gte.put(reg, load(state, row));
                }
            }
            for step in 0..depth {
                let (op, value) = (load(ops, step), load(values, step));
                let _step = step_as(if op == 0x200 { op | value & 63 } else { op });
                match op >> 8 {
                    1 => gte.put(op & 63, value),
                    2 => gte.command(value),
                    3 => answers[at(step)].copy_from_slice(&gte.get(op & 63).to_le_bytes()),
                    _ => {}
                }
            }
            for (row, &reg) in reads.iter().enumerate() {
                let _step = step_as(0x300 | reg);
                answers[at(depth + row)].copy_from_slice(&gte.get(reg).to_le_bytes());
            }
        }
        let [serial, size] = [serial, answers.len()].map(|n| (n as u32).to_be_bytes());
        send(&mut output, &[b"\x92\xce", &serial, b"\xc6", &size, &answers])?;
        if !rest.is_empty() {
            let [places, sites] = feedback::take();
            let sizes = [&places, &sites].map(|bytes| (bytes.len() as u32).to_be_bytes());
            send(&mut output, &[b"\x92\xc6", &sizes[0], &places, b"\xc6", &sizes[1], &sites])?;
        }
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

/// The recorder. Call these wherever your CPU writes, commands or reads the GTE, and at the end of
/// each frame. They do nothing unless GTEFUZZ_TRACE names the file to write, which is binary if its
/// name ends in .gtb. A trace starts from registers that are all zero, so after loading a saved
/// state, record a write of each. A crash loses only what is held; dropping it ends the trace.
pub struct Recorder {
    file: Option<File>,
    is_binary: bool,
    held: Vec<u8>,
    operations: usize,
}

impl Recorder {
    pub fn from_env() -> io::Result<Recorder> {
        let name = std::env::var_os("GTEFUZZ_TRACE");
        let is_binary = name.iter().any(|name| name.to_string_lossy().ends_with(".gtb"));
        let held = if is_binary { b"\x89GTETRACE\x01".to_vec() } else { Vec::new() };
        Ok(Recorder { file: name.map(File::create).transpose()?, is_binary, held, operations: 0 })
    }

    pub fn write(&mut self, reg: u32, value: u32) {
        self.record(b"write ", 0x40 | reg as u8 & 63, value, 8);
    }

    pub fn command(&mut self, word: u32) {
        self.record(b"command", 0x80, word & 0x1ff_ffff, 7);
    }

    pub fn read(&mut self, reg: u32, value: u32) {
        self.record(b"read ", 0xc0 | reg as u8 & 63, value, 8);
    }

    pub fn frame(&mut self) {
        self.record(b"frame", 1, 1, 0);
    }

    /// `tag` is that of the binary format, and `words` start the line in text.
    #[inline(always)]
    fn record(&mut self, words: &[u8], tag: u8, value: u32, digits: usize) {
        let (file, held) = match &mut self.file {
            Some(file) => (file, &mut self.held),
            None => return,
        };
        if self.is_binary {
            held.push(tag);
            held.extend_from_slice(&value.to_le_bytes());
        } else {
            held.extend_from_slice(words);
            if digits == 8 && tag & 63 >= 10 {
                held.push(b'0' + (tag & 63) / 10);
            }
            if digits == 8 {
                held.push(b'0' + (tag & 63) % 10);
            }
            if digits > 0 {
                let hex = [7, 6, 5, 4, 3, 2, 1, 0].map(|at| b"0123456789abcdef"[value as usize >> (4 * at) & 15]);
                held.extend_from_slice(b" 0x");
                held.extend_from_slice(&hex[8 - digits..]);
            }
            held.push(b'\n');
        }
        self.operations += 1;
        if self.operations % 1024 == 0 {
            file.write_all(held).expect("cannot write to GTEFUZZ_TRACE");
            held.clear();
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if self.is_binary {
            self.held.extend_from_slice(&[3, 0, 0, 0, 0]);
        }
        let held = &self.held;
        if let Some(Err(problem)) = self.file.as_mut().map(|file| file.write_all(held)) {
            eprintln!("cannot write to GTEFUZZ_TRACE: {problem}");
        }
    }
}

// No way of declaring dup2 suits both old compilers and the 2024 edition. But a new file takes the
// lowest free number.
#[cfg(unix)]
fn take_stdout() -> io::Result<File> {
    use std::os::unix::io::FromRawFd;
    let output = unsafe { File::from_raw_fd(1) }.try_clone()?;
    std::mem::forget(File::options().append(true).open("/dev/stderr")?);
    Ok(output)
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

#[cfg(not(gtefuzz_feedback))]
mod feedback {
    pub const GREETING: &[u8] = b"\x83";
    pub struct Step;
    impl Step {
        pub fn begin(_action: u32, _case: usize, _tracing: bool) -> Step {
            #[cfg(gtefuzz_tracing)]
            unsafe { gtefuzz_trace_step(1 << 16 | _action) };
            Step
        }
    }

    // For the build from which a `source:` target learns its lines.
    #[cfg(gtefuzz_tracing)]
    extern "C" {
        fn gtefuzz_trace_step(action: u32);
    }
    #[cfg(gtefuzz_tracing)]
    impl Drop for Step {
        fn drop(&mut self) {
            unsafe { gtefuzz_trace_step(0) };
        }
    }

    pub fn take() -> [Vec<u8>; 2] {
        Default::default()
    }
}

/// A site is a block of code, or one outcome of a comparison, at one moment of one kind of step.
#[cfg(gtefuzz_feedback)]
mod feedback {
    pub const GREETING: &[u8] = b"\x84\xa8feedback\xc3";
    const SLOTS: usize = 1 << 16;

    #[derive(Clone, Copy)]
    struct Site { key: u32, hits: u32, case: u32, varied: u32, left: i64, right: i64 }

    struct Seen {
        action: u32,
        case: u32,
        step: u32,
        moment: u32,
        streak: u32, // of equal operands, since a compiler may join tests without a branch
        tracing: bool,
        first_guard: usize,
        turns: Vec<(u32, u32)>, // for each block, the step that it last ran in, and how often
        places: Vec<u8>,
        slots: Vec<u16>, // a hash table of positions in `sites`, from 1
        sites: Vec<Site>,
    }

    static mut SEEN: Seen = Seen {
        action: 0, case: 0, step: 0, moment: 0, streak: 0, tracing: false, first_guard: 0,
        turns: Vec::new(), places: Vec::new(), slots: Vec::new(), sites: Vec::new(),
    };

    // Stable Rust cannot exempt this module from the hooks, so they are deaf while one of them runs.
    static mut LISTENING: bool = false;

    #[inline(always)]
    fn seen() -> &'static mut Seen {
        unsafe { &mut *std::ptr::addr_of_mut!(SEEN) }
    }

    pub struct Step;

    impl Step {
        pub fn begin(action: u32, case: usize, tracing: bool) -> Step {
            let seen = seen();
            (seen.action, seen.case, seen.tracing) = (action, case as u32, tracing);
            seen.step = seen.step.wrapping_add(1).max(1);
            seen.slots.resize(SLOTS, 0);
            unsafe { LISTENING = true };
            Step
        }
    }

    impl Drop for Step {
        fn drop(&mut self) {
            unsafe { LISTENING = false };
        }
    }

    /// The blocks that are new, and the sites that were traced.
    pub fn take() -> [Vec<u8>; 2] {
        let (seen, mut sites) = (seen(), Vec::new());
        seen.slots.fill(0);
        for site in seen.sites.drain(..) {
            sites.extend([site.key, site.hits, site.case, site.varied].map(u32::to_le_bytes).concat());
            sites.extend([site.left, site.right].map(i64::to_le_bytes).concat());
        }
        [std::mem::take(&mut seen.places), sites]
    }

    fn mix(a: u32, b: u32) -> u32 {
        (a.wrapping_mul(0x9e37_79b1) >> 7 ^ a ^ b).wrapping_mul(0x85eb_ca6b)
    }

    impl Seen {
        #[inline(always)]
        fn block(&mut self, guard: usize) {
            let place = (guard.wrapping_sub(self.first_guard) / 4) as u32 & 0xf_ffff;
            if self.turns.len() <= place as usize {
                self.turns.resize(place as usize + 1, (0, 0));
            }
            let (step, turn) = self.turns[place as usize];
            if step == 0 {
                self.places.extend(place.to_le_bytes());
            }
            let (turn, key) = (if step == self.step { turn + 1 } else { 0 }, mix(self.action, mix(place, 0)));
            (self.turns[place as usize], self.moment) = ((self.step, turn), mix(key, turn.min(15)));
            self.streak = 0;
            if self.tracing && turn == 0 {
                self.note(key & !3, 0, 0);
            }
        }

        #[inline(always)]
        fn compare(&mut self, left: i64, right: i64) {
            if self.tracing {
                self.moment = mix(self.moment, 1);
                let outcome = (2 + left.cmp(&right) as i32) as u32;
                self.note(mix(self.moment, self.streak) & !3 | outcome, left, right);
                self.streak = if left == right { self.streak + 1 } else { 0 };
            }
        }

        /// Keeps the case in which the operands came closest.
        #[inline(always)]
        fn note(&mut self, key: u32, left: i64, right: i64) {
            let mut slot = key as usize >> 16;
            while self.slots[slot] != 0 && self.sites[self.slots[slot] as usize - 1].key != key {
                slot = (slot + 1) % SLOTS;
            }
            if self.slots[slot] == 0 {
                if self.sites.len() == SLOTS / 2 {
                    return;
                }
                self.sites.push(Site { key, hits: 0, case: self.case, varied: 0, left, right });
                self.slots[slot] = self.sites.len() as u16;
            }
            let site = &mut self.sites[self.slots[slot] as usize - 1];
            let (gap, least) = (left.abs_diff(right), site.left.abs_diff(site.right));
            (site.hits, site.varied) = (site.hits + 1, site.varied | (gap != least) as u32);
            if gap <= least {
                (site.case, site.left, site.right) = (self.case, left, right);
            }
        }
    }

    // In a macro, since older compilers cannot parse the attribute.
    macro_rules! hooks {
        ($($name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
            #[unsafe(no_mangle)]
            extern "C" fn $name($($argument: $type),*) $body
        )*};
    }
    macro_rules! heard {
        ($($call:tt)*) => {
            if unsafe { LISTENING } {
                unsafe { LISTENING = false };
                seen().$($call)*;
                unsafe { LISTENING = true };
            }
        };
    }
    hooks! {
        __sanitizer_cov_trace_pc_guard_init(first: usize, _stop: usize) { seen().first_guard = first }
        __sanitizer_cov_trace_pc_guard(guard: usize) { heard!(block(guard)) }
        __sanitizer_cov_trace_cmp1(a: u8, b: u8) { heard!(compare(a as i64, b as i64)) }
        __sanitizer_cov_trace_cmp2(a: u16, b: u16) { heard!(compare(a as i16 as i64, b as i16 as i64)) }
        __sanitizer_cov_trace_cmp4(a: i32, b: i32) { heard!(compare(a as i64, b as i64)) }
        __sanitizer_cov_trace_cmp8(a: i64, b: i64) { heard!(compare(a, b)) }
        __sanitizer_cov_trace_const_cmp1(a: u8, b: u8) { __sanitizer_cov_trace_cmp1(a, b) }
        __sanitizer_cov_trace_const_cmp2(a: u16, b: u16) { __sanitizer_cov_trace_cmp2(a, b) }
        __sanitizer_cov_trace_const_cmp4(a: i32, b: i32) { __sanitizer_cov_trace_cmp4(a, b) }
        __sanitizer_cov_trace_const_cmp8(a: i64, b: i64) { __sanitizer_cov_trace_cmp8(a, b) }
        __sanitizer_cov_trace_switch(value: i64, labels: *const i64) {
            if unsafe { LISTENING } && value != (seen().action & 63) as i64 {
                for label in 0..unsafe { *labels } as usize {
                    __sanitizer_cov_trace_cmp8(value, unsafe { *labels.add(2 + label) });
                }
            }
        }
    }
}
