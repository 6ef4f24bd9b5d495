//! An HTTP proxy that cuts connections and answers 503, and that ignores conditional writes.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

/// What becomes of one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Passed,
    Unavailable,
    /// The server gets half of it.
    CutRequest,
    /// The server acts on it, and the client gets only part of the answer.
    CutAnswer,
}

type Rule = Box<dyn FnMut(&str) -> Fate + Send>;

pub(super) struct Proxy {
    pub(super) port: u16,
    rule: Arc<Mutex<Rule>>,
    is_stopped: Arc<AtomicBool>,
}

impl Proxy {
    pub(super) fn start(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            port: listener.local_addr().unwrap().port(),
            rule: Arc::new(Mutex::new(Box::new(|_| Fate::Passed))),
            is_stopped: Arc::default(),
        };
        let (rule, is_stopped) = (Arc::clone(&proxy.rule), Arc::clone(&proxy.is_stopped));
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !is_stopped.load(Ordering::SeqCst)) {
                let rule = Arc::clone(&rule);
                // A client that is killed leaves in the middle of a request.
                thread::spawn(move || serve(client?, server_port, &rule));
            }
        });
        proxy
    }

    /// From now on, `rule` decides by each request's first line.
    pub(super) fn follow(&self, rule: impl FnMut(&str) -> Fate + Send + 'static) {
        *self.rule.lock().unwrap() = Box::new(rule);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        TcpStream::connect(("127.0.0.1", self.port)).unwrap();
    }
}

/// Serves one request, and closes the connection.
fn serve(mut client: TcpStream, server_port: u16, rule: &Mutex<Rule>) -> io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let mut lines = Vec::new();
    for line in reader.by_ref().lines() {
        match line? {
            line if line.is_empty() => break,
            line if line.to_lowercase().starts_with("if-") => {}
            line => lines.push(line),
        }
    }
    let length = lines.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut request = format!("{}\r\nconnection: close\r\n\r\n", lines.join("\r\n")).into_bytes();
    reader.take(length.unwrap_or(0)).read_to_end(&mut request)?;

    let fate = rule.lock().unwrap()(lines.first().map_or("", String::as_str));
    if fate == Fate::Unavailable {
        return client.write_all(
            b"HTTP/1.1 503 Slow Down\r\ncontent-length: 0\r\nconnection: close\r\n\r\n",
        );
    }
    let mut server = TcpStream::connect(("127.0.0.1", server_port))?;
    if fate == Fate::CutRequest {
        return server.write_all(&request[..request.len() / 2]);
    }
    server.write_all(&request)?;
    let mut answer = Vec::new();
    server.read_to_end(&mut answer)?;
    if fate == Fate::CutAnswer {
        answer.truncate(answer.len() * 3 / 4);
    }
    client.write_all(&answer)
}
