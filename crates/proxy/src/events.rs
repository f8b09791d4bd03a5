//! Splits a stream into server-sent events, reads each, and keeps those that the client should get.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;

use crate::MAX_BODY_BYTES;
use crate::answer::{Object, Summary};

const DATA: &[u8] = b"data:";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug, Default)]
pub struct EventReader {
    /// The start of an event. It is held back, so that an error of ours never follows half an event.
    partial: Vec<u8>,
    outgoing: Vec<u8>,
    /// The usage was asked for by us, and not by the client.
    hides_usage: bool,
    pub summary: Summary,
    /// `[DONE]` has come.
    pub is_done: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum StreamError {
    /// The upstream sent this error.
    Reported(Vec<u8>),
    TooLarge,
}

impl EventReader {
    pub fn new(hides_usage: bool) -> Self {
        Self { hides_usage, ..Self::default() }
    }

    pub fn read(&mut self, piece: &[u8]) -> Result<(), StreamError> {
        if self.partial.len() + self.outgoing.len() + piece.len() > MAX_BODY_BYTES {
            return Err(StreamError::TooLarge);
        }
        let searched = self.partial.len();
        let mut text = Cow::Borrowed(piece);
        if searched > 0 {
            text = Cow::Owned(std::mem::take(&mut self.partial));
            text.to_mut().extend_from_slice(piece);
        }
        let mut start = 0;
        for newline in memchr::memchr_iter(b'\n', piece).map(|place| searched + place) {
            if matches!(text[start..newline], [.., b'\n'] | [.., b'\n', b'\r']) {
                self.read_event(&text[start..=newline])?;
                start = newline + 1;
            }
        }
        self.partial = if start == 0 { text.into_owned() } else { text[start..].to_vec() };
        Ok(())
    }

    /// The body has ended. Its last event may lack the blank line, but one that was cut short is left out.
    pub fn finish(&mut self) -> Result<(), StreamError> {
        let rest = std::mem::take(&mut self.partial);
        let is_whole = |(_, data): (usize, Cow<[u8]>)| {
            data.trim_ascii() == b"[DONE]" || Summary::default().read(&data).is_some()
        };
        if data_of(&rest).is_some_and(is_whole) {
            self.read_event(&[rest.trim_ascii_end(), b"\n\n"].concat())?;
        }
        Ok(())
    }

    pub fn outgoing_bytes(&self) -> usize {
        self.outgoing.len()
    }

    pub fn take_outgoing(&mut self) -> Bytes {
        std::mem::take(&mut self.outgoing).into()
    }

    /// Adds an event of our own.
    pub fn append(&mut self, json: &[u8]) {
        self.outgoing.extend([b"data: ", json, b"\n\n"].concat());
    }

    fn read_event(&mut self, event: &[u8]) -> Result<(), StreamError> {
        let mut hidden: Range<usize> = 0..0;
        // A stream may start with a byte-order mark, which is no part of its first event.
        let event = event.strip_prefix(BYTE_ORDER_MARK).unwrap_or(event);
        if let Some((offset, data)) = data_of(event) {
            if is_named_error(event) {
                return Err(StreamError::Reported(data.into_owned()));
            }
            match self.summary.read(&data) {
                None => self.is_done |= data.trim_ascii() == b"[DONE]",
                Some(Object::Error) => return Err(StreamError::Reported(data.into_owned())),
                Some(Object::UsageAlone) if self.hides_usage => return Ok(()),
                Some(Object::Other { usage: Some(place) }) if self.hides_usage => {
                    hidden = offset + place.start..offset + place.end;
                }
                Some(_) => {}
            }
        }
        self.outgoing.extend_from_slice(&event[..hidden.start]);
        self.outgoing.extend_from_slice(&event[hidden.end..]);
        Ok(())
    }
}

fn is_named_error(event: &[u8]) -> bool {
    let starts = memchr::memchr_iter(b'\n', event).map(|end| end + 1).chain([0]);
    let mut names = starts
        .filter_map(|start| event[start..].strip_prefix(b"event:")?.split(|&byte| byte == b'\n').next());
    names.any(|name| name.trim_ascii() == b"error")
}

/// An event's data, and its offset in the event. The prefixes between several `data:` lines become spaces, so
/// that offsets into the data still match the event.
fn data_of(event: &[u8]) -> Option<(usize, Cow<'_, [u8]>)> {
    let mut found: Option<(usize, Cow<[u8]>)> = None;
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', event).chain([event.len()]) {
        if let Some(line) = event[start..end].strip_prefix(DATA) {
            match &mut found {
                None => found = Some((start + DATA.len(), line.into())),
                Some((offset, data)) => {
                    data.to_mut().resize(start + DATA.len() - *offset, b' ');
                    data.to_mut().extend_from_slice(line);
                }
            }
        }
        start = end + 1;
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    const ASKED: &str = concat!(
        ": waiting\n\n",
        "data: {\"usage\":null , \"choices\":[{\"delta\":{\"role\":\"assistant\"}}]}\r\n\r\n",
        "id: 1\ndata: {\"choices\":\ndata: [{\"delta\":{\"content\":\"é\"}}],\"usage\":null,\"x\":1}\n\n",
        "data:{\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}], \"usage\": null}\n\n",
        "data: {\"choices\":[{\"delta\":{}}],\"usage\":{\"prompt_tokens\":3}}\n\n",
        "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":3}}\n\n",
        "data: [DONE]\n\n",
    );
    const UNASKED: &str = concat!(
        ": waiting\n\n",
        "data: { \"choices\":[{\"delta\":{\"role\":\"assistant\"}}]}\r\n\r\n",
        "id: 1\ndata: {\"choices\":\ndata: [{\"delta\":{\"content\":\"é\"}}],\"x\":1}\n\n",
        "data:{\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n",
        "data: [DONE]\n\n",
    );

    #[test]
    fn a_stream_reads_the_same_however_it_is_cut() {
        for (hides_usage, expected) in [(false, ASKED), (true, UNASKED)] {
            for piece_bytes in 1..=ASKED.len() {
                let mut reader = EventReader::new(hides_usage);
                ASKED.as_bytes().chunks(piece_bytes).for_each(|piece| reader.read(piece).unwrap());
                reader.finish().unwrap();
                assert_eq!(reader.take_outgoing(), expected, "in pieces of {piece_bytes}");
                assert!(reader.is_done && reader.summary.has_output && reader.summary.usage.is_some());
                assert_eq!(reader.summary.finished_choices, 1);
            }
        }
    }

    #[test]
    fn an_event_named_error_is_one_and_a_byte_order_mark_hides_nothing() {
        let mut reader = EventReader::new(false);
        reader.read("\u{feff}data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n".as_bytes()).unwrap();
        assert!(reader.summary.has_output);
        let failed = reader.read(b"event: error\r\ndata:{\"message\":\"no\"}\n\n");
        assert_eq!(failed, Err(StreamError::Reported(br#"{"message":"no"}"#.into())));
    }

    #[test]
    fn a_last_event_counts_only_if_it_is_whole() {
        for (text, expected) in [("data: [DONE]\n", "data: [DONE]\n\n"), ("data: {\"choi", "")] {
            let mut reader = EventReader::new(false);
            reader.read(text.as_bytes()).and_then(|()| reader.finish()).unwrap();
            assert_eq!(reader.take_outgoing(), expected);
        }
    }
}
