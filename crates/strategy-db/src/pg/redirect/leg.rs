//! One of the relay's two connections, with or without TLS.
//!
//! A leg blocks while the connection is opened, and no longer does once it is pumped.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    net::{Shutdown, TcpStream},
    os::fd::{AsRawFd, OwnedFd, RawFd},
};

use rustls::{Connection, pki_types::CertificateDer};

/// How much is read at a time.
pub(super) const CHUNK_SIZE: usize = 64 * 1024;

pub(super) fn is_hang_up(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::UnexpectedEof
            | ErrorKind::BrokenPipe
            | ErrorKind::ConnectionReset
            | ErrorKind::NotConnected
    )
}

/// What is known about a socket's input.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Input {
    /// Every read goes to the socket: it blocks, or its end is near and brings no further event.
    AlwaysRead,
    Announced,
    /// A read came short, so the next one would find nothing until an event announces more.
    Drained,
}

struct Socket {
    /// It may be a Unix socket, which takes the same calls.
    stream: TcpStream,
    input: Input,
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.input == Input::Drained {
            return Err(ErrorKind::WouldBlock.into());
        }
        let outcome = loop {
            match self.stream.read(buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => break outcome,
            }
        };
        let is_full = matches!(outcome, Ok(count) if count == buffer.len());
        if self.input == Input::Announced && !is_full {
            self.input = Input::Drained;
        }
        outcome
    }
}

pub(super) struct Leg {
    /// rustls reads little at a time, so the buffer saves system calls.
    socket: BufReader<Socket>,
    tls: Option<Connection>,
    /// Bytes for the socket, of which it has taken the first `sent`.
    outgoing: Vec<u8>,
    sent: usize,
}

impl Leg {
    pub(super) fn new(socket: OwnedFd) -> io::Result<Self> {
        let stream = TcpStream::from(socket);
        // Only a TCP socket has an address of this kind.
        if stream.local_addr().is_ok() {
            stream.set_nodelay(true)?;
        }
        let socket = Socket { stream, input: Input::AlwaysRead };
        let socket = BufReader::with_capacity(CHUNK_SIZE, socket);
        Ok(Self { socket, tls: None, outgoing: Vec::new(), sent: 0 })
    }

    /// The next byte on the socket, which stays there to be read.
    pub(super) fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.socket.fill_buf()?.first().copied())
    }

    /// Makes the handshake. All that is read and sent after it is encrypted.
    pub(super) fn start_tls(&mut self, mut tls: Connection) -> io::Result<()> {
        // The pump queues a chunk only after the last one has gone, but a statement goes whole.
        tls.set_buffer_limit(None);
        loop {
            self.send_records(&mut tls)?;
            if !tls.is_handshaking() {
                self.tls = Some(tls);
                return Ok(());
            }
            if tls.read_tls(&mut self.socket)? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            if let Err(cause) = tls.process_new_packets() {
                // An alert tells the other end why.
                self.send_records(&mut tls)?;
                return Err(io::Error::new(ErrorKind::InvalidData, cause));
            }
        }
    }

    fn send_records(&mut self, tls: &mut Connection) -> io::Result<()> {
        while tls.wants_write() {
            tls.write_tls(&mut self.outgoing)?;
        }
        self.flush()
    }

    pub(super) fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    pub(super) fn peer_certificate(&self) -> Option<&CertificateDer<'static>> {
        self.tls.as_ref()?.peer_certificates()?.first()
    }

    fn stream(&self) -> &TcpStream {
        &self.socket.get_ref().stream
    }

    pub(super) fn descriptor(&self) -> RawFd {
        self.stream().as_raw_fd()
    }

    /// From now on the socket is read only after [`announce_input`](Self::announce_input).
    pub(super) fn stop_blocking(&mut self) -> io::Result<()> {
        self.socket.get_mut().input = Input::Drained;
        self.stream().set_nonblocking(true)
    }

    pub(super) fn announce_input(&mut self, is_last: bool) {
        let input = &mut self.socket.get_mut().input;
        if is_last {
            *input = Input::AlwaysRead;
        } else if *input == Input::Drained {
            *input = Input::Announced;
        }
    }

    /// Adds `bytes` to what [`flush`](Self::flush) sends.
    pub(super) fn queue(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.tls {
            Some(tls) => tls.writer().write_all(bytes),
            None => self.outgoing.write_all(bytes),
        }
    }

    /// Sends what is queued. If that would block, a later call goes on with it.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            while tls.wants_write() {
                tls.write_tls(&mut self.outgoing)?;
            }
        }
        while self.sent < self.outgoing.len() {
            match self.stream().write(&self.outgoing[self.sent..]) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(count) => self.sent += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.sent = 0;
        self.outgoing.clear();
        // One long statement must not cost its size for as long as the connection lasts.
        self.outgoing.shrink_to(4 * CHUNK_SIZE);
        Ok(())
    }

    pub(super) fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.queue(bytes)?;
        self.flush()
    }

    /// Sends what is queued, and then the end. If that would block, it can be called again.
    pub(super) fn finish(&mut self) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify();
        }
        self.flush()?;
        self.stream().shutdown(Shutdown::Write)
    }
}

impl Read for Leg {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else { return self.socket.read(buffer) };
        loop {
            match tls.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            tls.read_tls(&mut self.socket)?;
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }
}
