//! A file as numbered lines of bounded length, which may end in LF, CRLF or CR.

use std::io::{self, BufRead, BufReader, Read};

use crate::transfer::Fault;

pub const MOST_ROW_BYTES: usize = 1 << 20;

pub struct Lines<'a> {
    input: BufReader<&'a mut dyn Read>,
    /// The current line, without its end.
    pub text: String,
    pub number: u64,
    pub bytes_read: u64,
    /// The file stopped in the current line.
    pub lacks_end: bool,
    after_carriage_return: bool,
    has_failed: bool,
}

impl<'a> Lines<'a> {
    pub fn new(input: &'a mut dyn Read) -> Self {
        let input = BufReader::with_capacity(64 << 10, input);
        Self {
            input,
            text: String::new(),
            number: 0,
            bytes_read: 0,
            lacks_end: false,
            after_carriage_return: false,
            has_failed: false,
        }
    }

    /// Moves to the next line, if there is one. A fault ends the file.
    pub fn advance(&mut self) -> Result<bool, Fault> {
        if self.has_failed {
            return Ok(false);
        }
        self.read_text().map_err(|cause| {
            self.has_failed = true;
            Fault::new(self.number + 1, cause)
        })
    }

    fn read_text(&mut self) -> Result<bool, String> {
        let mut bytes = std::mem::take(&mut self.text).into_bytes();
        bytes.clear();
        if !self.read_bytes(&mut bytes).map_err(|error| error.to_string())? {
            return Ok(false);
        }
        self.text = String::from_utf8(bytes).map_err(|_| "this is not UTF-8 text; save the file as \"CSV UTF-8\"")?;
        // On any line, since files may have been joined.
        if self.text.starts_with('\u{feff}') {
            self.text.remove(0);
        }
        self.number += 1;
        Ok(true)
    }

    fn read_bytes(&mut self, line: &mut Vec<u8>) -> io::Result<bool> {
        if std::mem::take(&mut self.after_carriage_return) && self.input.fill_buf()?.first() == Some(&b'\n') {
            self.consume(1);
        }
        loop {
            let buffer = self.input.fill_buf()?;
            if buffer.is_empty() {
                self.lacks_end = !line.is_empty();
                return Ok(self.lacks_end);
            }
            let length = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(buffer.len());
            let end = buffer.get(length).copied();
            line.extend_from_slice(&buffer[..length]);
            if line.len() > MOST_ROW_BYTES {
                return Err(io::Error::other("the line is longer than 1 MiB; a file has one like or total a line"));
            }
            self.consume(length + usize::from(end.is_some()));
            if let Some(end) = end {
                self.after_carriage_return = end == b'\r';
                return Ok(true);
            }
        }
    }

    fn consume(&mut self, bytes: usize) {
        self.input.consume(bytes);
        self.bytes_read += bytes as u64;
    }
}
