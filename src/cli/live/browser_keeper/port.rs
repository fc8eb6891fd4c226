//! Relays `--remote-debugging-port`. We take the port that the test asked for, and the browser gets another.
//!
//! Requests reach the browser with their own headers, so it refuses the same origins as it would without us.

use std::{
    ffi::OsString,
    fs,
    io::{self, Write},
    net::{self, Ipv4Addr},
    path::PathBuf,
    sync::Arc,
};

use futures_util::{SinkExt, StreamExt};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    process::ChildStderr,
    sync::mpsc::UnboundedReceiver,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        self, Message,
        protocol::{Role, WebSocketConfig},
    },
};

use super::tracer::KeeperTracer;

const PORT_FLAG: &str = "--remote-debugging-port=";
const PROFILE_FLAG: &str = "--user-data-dir=";
const ANNOUNCEMENT: &str = "DevTools listening on ";
const MAX_HEADER_BYTES: u64 = 1 << 20;

pub(super) struct PortRelay {
    listener: net::TcpListener,
    own_port: u16,
    browsers_port: u16,
    /// A browser that chose its own port says which in a file of its profile.
    port_file: Option<PathBuf>,
}

impl PortRelay {
    /// It changes the port in the arguments. If the port is taken, the browser is left to find that out.
    pub fn if_asked(arguments: &mut [OsString]) -> Option<Self> {
        let value_of = |flag: &str| {
            let mut words = arguments.iter().enumerate().rev();
            words.find_map(|(index, word)| {
                Some((index, word.to_str()?.strip_prefix(flag)?.to_owned()))
            })
        };
        let ((index, port), profile) = (value_of(PORT_FLAG)?, value_of(PROFILE_FLAG));
        let bind = |port| net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok();
        let port_of = |listener: &net::TcpListener| Some(listener.local_addr().ok()?.port());
        let listener = bind(port.parse().ok()?)?;
        // Given port 0, the browser would write its own port into that file.
        let (own_port, browsers_port) = (port_of(&listener)?, port_of(&bind(0)?)?);
        arguments[index] = format!("{PORT_FLAG}{browsers_port}").into();
        let port_file = profile.and_then(|(_, folder)| {
            (port == "0").then(|| PathBuf::from(folder).join("DevToolsActivePort"))
        });
        Some(Self { listener, own_port, browsers_port, port_file })
    }

    /// Passes the browser's stderr on until that ends. `own_commands` are our session's, unless it has a pipe.
    pub async fn run(
        self,
        stderr: ChildStderr,
        tracer: Arc<KeeperTracer>,
        own_commands: Option<UnboundedReceiver<String>>,
    ) {
        let mut stderr = BufReader::new(stderr);
        let mut line = Vec::new();
        let mut waiting = Some((self, own_commands));
        while stderr.read_until(b'\n', &mut line).await.is_ok_and(|count| count > 0) {
            if let Some(url) =
                str::from_utf8(&line).ok().and_then(|it| it.trim_end().strip_prefix(ANNOUNCEMENT))
                && let Some((relay, own_commands)) = waiting.take()
            {
                let own_url = relay.open(url, &tracer, own_commands).await;
                line = format!("{ANNOUNCEMENT}{}\n", own_url.as_deref().unwrap_or(url)).into();
            }
            _ = io::stderr().write_all(&line);
            line.clear();
        }
    }

    /// Gives the URL that stands for the browser's, once the trace has begun.
    async fn open(
        self,
        url: &str,
        tracer: &Arc<KeeperTracer>,
        own_commands: Option<UnboundedReceiver<String>>,
    ) -> Result<String, tungstenite::Error> {
        let Self { listener, own_port, browsers_port, port_file } = self;
        if let Some(own_commands) = own_commands {
            let stream = connect(browsers_port).await?;
            let (socket, _) =
                tokio_tungstenite::client_async_with_config(url, stream, unlimited()).await?;
            tokio::spawn(carry_own_session(socket, own_commands, tracer.clone()));
            tracer.begin().await;
        }
        listener.set_nonblocking(true)?;
        let (listener, tracer) = (TcpListener::from_std(listener)?, tracer.clone());
        tokio::spawn(async move {
            while let Ok((test, _)) = listener.accept().await {
                tokio::spawn(relay(test, browsers_port, tracer.clone()));
            }
        });
        let path = url.rsplit_once(&format!(":{browsers_port}")).map_or("", |(_, path)| path);
        if let Some(file) = port_file {
            fs::write(file, format!("{own_port}\n{path}"))?;
        }
        Ok(format!("ws://127.0.0.1:{own_port}{path}"))
    }
}

fn unlimited() -> Option<WebSocketConfig> {
    Some(WebSocketConfig::default().max_message_size(None).max_frame_size(None))
}

async fn connect(port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn carry_own_session(
    mut socket: WebSocketStream<TcpStream>,
    mut commands: UnboundedReceiver<String>,
    tracer: Arc<KeeperTracer>,
) {
    loop {
        tokio::select! {
            Some(command) = commands.recv() => drop(socket.send(command.into()).await),
            message = socket.next() => match message {
                Some(Ok(message)) => _ = tracer.session.receive(message.to_text().unwrap_or_default()),
                _ => return,
            },
        }
    }
}

/// Serves one connection, which may begin with plain requests and become a WebSocket.
async fn relay(
    test: TcpStream,
    browsers_port: u16,
    tracer: Arc<KeeperTracer>,
) -> Result<(), tungstenite::Error> {
    test.set_nodelay(true)?;
    let (mut test, mut browser) =
        (BufReader::new(test), BufReader::new(connect(browsers_port).await?));
    // The browser's handlers of plain requests read no body.
    loop {
        tokio::select! {
            bytes = test.fill_buf() => if bytes?.is_empty() { return Ok(()) },
            bytes = browser.fill_buf() => {
                let count = match bytes? {
                    [] => return Ok(()),
                    bytes => test.write_all(bytes).await.map(|()| bytes.len())?,
                };
                browser.consume(count);
                continue;
            }
        }
        if pass_header(&mut test, &mut browser).await? {
            break;
        }
    }
    if !pass_header(&mut browser, &mut test).await? {
        return Ok(tokio::io::copy_bidirectional(&mut test, &mut browser).await.map(drop)?);
    }
    let (mut to_test, mut from_test) =
        WebSocketStream::from_raw_socket(test, Role::Server, unlimited()).await.split();
    let (mut to_browser, mut from_browser) =
        WebSocketStream::from_raw_socket(browser, Role::Client, unlimited()).await.split();
    let commands = async {
        while let Some(message) = from_test.next().await {
            if let Message::Text(text) = message? {
                let changed = tracer.before_command(&text).await;
                to_browser.send(Message::Text(changed.map_or(text, Into::into))).await?;
            }
        }
        Ok(())
    };
    let answers = async {
        while let Some(Ok(message)) = from_browser.next().await {
            if let Message::Text(text) = message
                && tracer.before_answer(&text).await
            {
                to_test.send(Message::Text(text)).await?;
            }
        }
        to_test.close().await
    };
    tokio::select! {
        outcome = commands => outcome,
        outcome = answers => outcome,
    }
}

/// Returns whether it asks for a WebSocket, or grants one. Compression is not offered, so that we can read the messages.
async fn pass_header(
    from: &mut BufReader<TcpStream>,
    to: &mut BufReader<TcpStream>,
) -> io::Result<bool> {
    let (mut from, mut header, mut is_upgrade) = (from.take(MAX_HEADER_BYTES), Vec::new(), false);
    loop {
        let mut line = Vec::new();
        from.read_until(b'\n', &mut line).await?;
        let lowercase = line.to_ascii_lowercase();
        is_upgrade |= lowercase.starts_with(b"upgrade:");
        if !lowercase.starts_with(b"sec-websocket-extensions:") {
            header.extend(&line);
        }
        if line.trim_ascii().is_empty() {
            return to.write_all(&header).await.map(|()| is_upgrade);
        }
    }
}
