//! Reading a command's output in bounded memory.

use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

/// This much is kept from each end of a stream.
const KEPT_BYTES: usize = 4 << 10;

/// The start and the end of a stream.
#[derive(Default)]
pub(super) struct HeadAndTail {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    skipped_bytes: usize,
}

impl HeadAndTail {
    /// Reads until the stream ends. This may be cancelled.
    pub(super) async fn read(&mut self, stream: Option<impl AsyncRead + Unpin>) {
        let Some(mut stream) = stream else { return };
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = stream.read(&mut buffer).await {
            self.push(&buffer[..count]);
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        let room_in_head = KEPT_BYTES - self.head.len();
        let (for_head, for_tail) = bytes.split_at(bytes.len().min(room_in_head));
        self.head.extend(for_head);
        self.tail.extend(for_tail);
        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.tail.drain(..excess);
        self.skipped_bytes += excess;
    }

    pub(super) fn is_truncated(&self) -> bool {
        self.skipped_bytes > 0
    }

    pub(super) fn into_text(self) -> String {
        let mut bytes = self.head;
        if self.skipped_bytes > 0 {
            bytes.extend(format!("\n[{} bytes left out]\n", self.skipped_bytes).bytes());
        }
        bytes.extend(self.tail);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_middle_of_a_long_stream_is_left_out() {
        let head = "h".repeat(KEPT_BYTES);
        let tail = "t".repeat(KEPT_BYTES);
        let mut stream = HeadAndTail::default();
        stream.push(format!("{head}middle").as_bytes());
        assert!(!stream.is_truncated());
        stream.push(tail.as_bytes());
        assert_eq!(stream.into_text(), format!("{head}\n[6 bytes left out]\n{tail}"));
    }
}
