//! Reads a user's text file line by line, within limits that keep a hostile or endless file cheap.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

/// The longest line, in bytes.
pub const MAX_LINE_BYTES: usize = 1 << 20;
/// How many times its own size a gzip stream may unpack to. Job logs reach about 30, bombs 1,000.
pub const MAX_GZIP_RATIO: u64 = 300;
/// Text up to this size is exempt from [`MAX_GZIP_RATIO`].
const RATIO_GRACE_BYTES: u64 = 16 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("line {0} is longer than the limit of {limit} MiB", limit = MAX_LINE_BYTES >> 20)]
    LineTooLong(u64),
    #[error("the text is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(u64),
    #[error("it unpacks to over {MAX_GZIP_RATIO} times its size; if it is genuine, pipe it through zcat")]
    GzipBomb,
    #[error("its lines end in a carriage return alone; save it with LF or CRLF line ends")]
    OldMacLineEnds,
}

/// The numbered lines of a plain or gzipped text.
pub struct Lines<'a> {
    reader: Box<dyn BufRead + 'a>,
    line: String,
    number: u64,
    max_bytes: u64,
    text_bytes: u64,
    source_bytes: Rc<Cell<u64>>,
}

impl<'a> Lines<'a> {
    /// Refuses to go beyond `max_bytes` of unpacked text.
    pub fn new(source: impl Read + 'a, max_bytes: u64) -> Result<Self, InputError> {
        let source_bytes = Rc::default();
        let mut source = Counted { source, bytes: Rc::clone(&source_bytes) };
        let mut start = Vec::new();
        source.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut start)?;
        let gzipped = start == GZIP_MAGIC;
        let whole = BufReader::new(io::Cursor::new(start).chain(source));
        let bytes: Box<dyn Read> =
            if gzipped { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };
        let text = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .build(bytes);
        let reader = Box::new(BufReader::new(text));
        Ok(Self { reader, line: String::new(), number: 0, max_bytes, text_bytes: 0, source_bytes })
    }

    /// The next line's number, from 1, and its text without the line ending.
    pub fn next_line(&mut self) -> Result<Option<(u64, &str)>, InputError> {
        self.line.clear();
        self.number += 1;
        let mut bounded = self.reader.by_ref().take(MAX_LINE_BYTES as u64 + 1);
        let read = bounded.read_line(&mut self.line);
        // Not translated, since Slurm too reads such a file as one line.
        if self.number == 1 && self.line.trim_end().contains('\r') {
            return Err(InputError::OldMacLineEnds);
        }
        if bounded.limit() == 0 {
            return Err(InputError::LineTooLong(self.number));
        }
        if read? == 0 {
            return Ok(None);
        }
        self.text_bytes += self.line.len() as u64;
        if self.text_bytes > self.max_bytes {
            return Err(InputError::TooLarge(self.max_bytes));
        }
        if self.text_bytes > RATIO_GRACE_BYTES.max(self.source_bytes.get() * MAX_GZIP_RATIO) {
            return Err(InputError::GzipBomb);
        }
        Ok(Some((self.number, self.line.trim_end_matches(['\r', '\n']))))
    }
}

/// The start of `text`, short enough to quote in a message.
pub fn excerpt(text: &str) -> String {
    const SHOWN_CHARS: usize = 60;
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Reads a number that may end in K, M, G, T or P, to the nearest 1024 to the power `unit`. With no
/// suffix it is in that unit already.
pub fn scaled(text: &str, unit: i32) -> Option<f64> {
    let (number, power) = match "KMGTP".find(text.chars().last()?.to_ascii_uppercase()) {
        Some(index) => (&text[..text.len() - 1], index as i32 + 1),
        None => (text, unit),
    };
    Some((number.parse::<f64>().ok()? * 1024f64.powi(power - unit)).round())
}

struct Counted<R> {
    source: R,
    bytes: Rc<Cell<u64>>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.bytes.set(self.bytes.get() + count as u64);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::{Compression, write::GzEncoder};

    use super::*;

    fn read_all(source: impl Read, max_bytes: u64) -> Result<Vec<String>, InputError> {
        let mut lines = Lines::new(source, max_bytes)?;
        let mut all = Vec::new();
        while let Some((_, line)) = lines.next_line()? {
            all.push(line.to_owned());
        }
        Ok(all)
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_lines() {
        let utf16: Vec<u8> = "\u{feff}zoë\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let two_members = [gzip("zoë\n".as_bytes()), gzip(b"b\n")].concat();
        for bytes in ["zoë\nb\n".as_bytes(), "\u{feff}zoë\r\nb".as_bytes(), &utf16, &two_members] {
            assert_eq!(read_all(bytes, 100).unwrap(), ["zoë", "b"]);
        }
    }

    #[test]
    fn carriage_returns_alone_are_named_as_the_cause() {
        for text in ["a\rb\r".to_owned(), "a\rb\r\n".to_owned(), "a\r".repeat(MAX_LINE_BYTES)] {
            assert!(matches!(read_all(text.as_bytes(), u64::MAX), Err(InputError::OldMacLineEnds)));
        }
    }

    #[test]
    fn endless_input_is_refused() {
        assert!(matches!(read_all(io::repeat(b'x'), u64::MAX), Err(InputError::LineTooLong(1))));
        assert!(matches!(read_all(io::repeat(b'\n'), 1000), Err(InputError::TooLarge(1000))));
    }

    #[test]
    fn a_gzip_bomb_is_refused() {
        let mut line = vec![b' '; 500_000];
        line.push(b'\n');
        let bomb = gzip(&line).repeat(1000);
        assert!(matches!(read_all(&bomb[..], u64::MAX), Err(InputError::GzipBomb)));
    }

    #[test]
    fn a_gzip_file_that_is_cut_short_is_an_error() {
        let whole = gzip(b"a\nb\nc\n");
        assert!(matches!(read_all(&whole[..whole.len() - 6], 100), Err(InputError::Io(_))));
    }
}
