//! Reads the frames of [`wire`] without blocking.

use std::io;

use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::probe::link::wire;

pub(super) async fn receive<T: DeserializeOwned>(
    socket: &mut (impl AsyncRead + Unpin),
) -> io::Result<T> {
    let mut prefix = [0; 4];
    socket.read_exact(&mut prefix).await?;
    let mut body = vec![0; wire::body_len(prefix)?];
    socket.read_exact(&mut body).await?;
    wire::parse(&body)
}
