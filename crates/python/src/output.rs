//! What a command has printed, and Python has not fetched yet.

use std::{collections::VecDeque, io, sync::Arc, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncReadExt},
    sync::watch,
};

/// With this much waiting for someone who streams it, the command has to wait too.
const BACKLOG_BYTES: usize = 1 << 20;
/// What both pipes can hold, if the command has made them as large as the kernel usually lets it.
const PIPES_BYTES: usize = 2 << 20;
const READ_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Output {
    pub(crate) stdout: VecDeque<u8>,
    pub(crate) stderr: VecDeque<u8>,
    /// How much of each stream's end is kept.
    pub(crate) limit: Option<usize>,
    pub(crate) is_truncated: bool,
    /// How much has been read in all.
    pub(crate) received: usize,
    /// Whether someone is reading it as it comes.
    pub(crate) is_streamed: bool,
    /// Whether the command has ended. The rest of its output then does not wait for a reader.
    pub(crate) has_ended: bool,
    /// Whether all of it is here. What its background jobs print later is dropped.
    pub(crate) is_complete: bool,
}

impl Output {
    pub(crate) fn is_readable(&self) -> bool {
        self.is_complete || !self.stdout.is_empty() || !self.stderr.is_empty()
    }

    fn has_room(&self) -> bool {
        !self.is_streamed || self.has_ended || self.stdout.len() + self.stderr.len() < BACKLOG_BYTES
    }

    fn add(&mut self, stream: Stream, bytes: &[u8]) {
        if self.is_complete {
            return;
        }
        let kept = match stream {
            Stream::Stdout => &mut self.stdout,
            Stream::Stderr => &mut self.stderr,
        };
        kept.extend(bytes);
        self.received += bytes.len();
        let excess = kept.len().saturating_sub(self.limit.unwrap_or(usize::MAX));
        kept.drain(..excess);
        self.is_truncated |= excess > 0;
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

/// Reads `pipe` to its end.
pub(crate) async fn collect(
    pipe: Option<impl AsyncRead + Unpin>,
    stream: Stream,
    output: Arc<watch::Sender<Output>>,
) -> io::Result<()> {
    let Some(mut pipe) = pipe else { return Ok(()) };
    let mut changes = output.subscribe();
    let mut buffer = Vec::with_capacity(READ_BYTES);
    loop {
        changes.wait_for(Output::has_room).await.map_err(io::Error::other)?;
        buffer.clear();
        if pipe.read_buf(&mut buffer).await? == 0 {
            return Ok(());
        }
        output.send_modify(|output| output.add(stream, &buffer));
    }
}

/// Lets the tasks that [`collect`] take all that the pipes hold now, however long this thread was held
/// up before. It does not wait for more.
pub(crate) async fn catch_up(output: &watch::Sender<Output>) {
    let start = output.borrow().received;
    loop {
        let before = output.borrow().received;
        // The runtime looks at the pipes before it ends a sleep, and then runs their tasks.
        tokio::time::sleep(Duration::from_millis(1)).await;
        tokio::task::yield_now().await;
        let after = output.borrow().received;
        if after == before || after - start > PIPES_BYTES {
            return;
        }
    }
}
