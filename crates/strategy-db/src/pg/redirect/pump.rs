//! Moving bytes both ways, once a connection is open.
//!
//! Neither direction waits for the other, and each reads only when its last chunk has been taken.
//! A round trip costs a wait, a read and a write in each direction.

use std::{
    io::{self, ErrorKind, Read},
    time::Duration,
};

use mio::{Events, Interest, Poll, Token, unix::SourceFd};

use super::{
    client_messages::ClientMessages,
    leg::{CHUNK_SIZE, Leg, is_hang_up},
};

const CLIENT: Token = Token(0);
const SERVER: Token = Token(1);
/// While one direction never rests, the other one's events are looked for after this many turns.
const MAX_BUSY_TURNS: u32 = 16;

/// What became of one direction's turn.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Moved,
    AwaitsInput,
    AwaitsRoom,
    /// The source has ended, and the destination has got everything.
    Finished,
    /// The destination takes nothing any more.
    Broken,
}

#[derive(Default)]
struct Direction {
    has_source_ended: bool,
    /// Whether an event comes when the destination has room. Otherwise one would come each time
    /// that the other end of a Unix socket reads.
    watches_for_room: bool,
}

impl Direction {
    /// Moves at most one chunk, which `queue` hands to the destination.
    fn take_turn(
        &mut self,
        source: &mut Leg,
        destination: &mut Leg,
        buffer: &mut [u8],
        queue: impl FnOnce(&[u8], &mut Leg) -> io::Result<()>,
    ) -> io::Result<Turn> {
        let flushed =
            if self.has_source_ended { destination.finish() } else { destination.flush() };
        match flushed {
            Ok(()) if self.has_source_ended => return Ok(Turn::Finished),
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Turn::AwaitsRoom),
            Err(error) if is_hang_up(&error) => return Ok(Turn::Broken),
            Err(error) => return Err(error),
        }
        match source.read(buffer) {
            Ok(0) => self.has_source_ended = true,
            Ok(count) => queue(&buffer[..count], destination)?,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Turn::AwaitsInput),
            Err(error) if is_hang_up(&error) => self.has_source_ended = true,
            Err(error) => return Err(error),
        }
        Ok(Turn::Moved)
    }

    fn watch(
        &mut self,
        poll: &Poll,
        destination: &Leg,
        token: Token,
        turn: Turn,
    ) -> io::Result<()> {
        let needs_room = turn == Turn::AwaitsRoom;
        if needs_room == self.watches_for_room {
            return Ok(());
        }
        self.watches_for_room = needs_room;
        let interest =
            if needs_room { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        poll.registry().reregister(&mut SourceFd(&destination.descriptor()), token, interest)
    }
}

/// Returns when the server has ended, or the client takes nothing any more.
pub(super) fn run(
    client: &mut Leg,
    server: &mut Leg,
    mut messages: ClientMessages<'_>,
) -> io::Result<()> {
    let mut poll = Poll::new()?;
    for (leg, token) in [(&mut *client, CLIENT), (&mut *server, SERVER)] {
        leg.stop_blocking()?;
        poll.registry().register(&mut SourceFd(&leg.descriptor()), token, Interest::READABLE)?;
    }
    let mut events = Events::with_capacity(2);
    let mut buffer = vec![0; CHUNK_SIZE];
    let mut requests = Direction::default();
    let mut replies = Direction::default();
    let mut request_turn = Turn::Moved;
    let mut busy_turns = 0;
    loop {
        match request_turn {
            Turn::Finished => {}
            // The server's last words must still arrive, and a client that is stuck in a write
            // would never read them.
            Turn::Broken => while client.read(&mut buffer).is_ok_and(|count| count > 0) {},
            _ => {
                request_turn =
                    requests.take_turn(client, server, &mut buffer, |chunk, server| {
                        messages.pass(chunk, &mut |bytes| server.queue(bytes))
                    })?;
            }
        }
        let reply_turn =
            replies.take_turn(server, client, &mut buffer, |chunk, client| client.queue(chunk))?;
        if matches!(reply_turn, Turn::Finished | Turn::Broken) {
            return Ok(());
        }

        let timeout = if request_turn == Turn::Moved || reply_turn == Turn::Moved {
            busy_turns += 1;
            if busy_turns < MAX_BUSY_TURNS {
                continue;
            }
            Some(Duration::ZERO)
        } else {
            None
        };
        busy_turns = 0;
        requests.watch(&poll, server, SERVER, request_turn)?;
        replies.watch(&poll, client, CLIENT, reply_turn)?;
        match poll.poll(&mut events, timeout) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            outcome => outcome?,
        }
        for event in &events {
            let leg = if event.token() == CLIENT { &mut *client } else { &mut *server };
            if event.is_readable() || event.is_read_closed() || event.is_error() {
                leg.announce_input(event.is_read_closed() || event.is_error());
            }
        }
    }
}
