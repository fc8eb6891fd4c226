//! Visitors who ask the service for pictures, so that there is something to record.

use std::{io, net::SocketAddr, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub async fn run(service: SocketAddr) -> io::Result<()> {
    tokio::try_join!(visitor(service, 0), visitor(service, 1)).map(drop)
}

async fn visitor(service: SocketAddr, number: u64) -> io::Result<()> {
    for visit in 0u64.. {
        let tile = (visit * visit + number * 5) % 13;
        fetch(service, &format!("/tiles/{tile}")).await?;
        tokio::time::sleep(Duration::from_millis(20 + tile * 4)).await;
    }
    Ok(())
}

async fn fetch(service: SocketAddr, path: &str) -> io::Result<()> {
    let span = cdp_trace::async_span!("visitors", format!("GET {path}"));
    let mut socket = TcpStream::connect(service).await?;
    let request = format!("GET {path} HTTP/1.1\r\nHost: {service}\r\nConnection: close\r\n\r\n");
    socket.write_all(request.as_bytes()).await?;
    span.arg("bytes", socket.read_to_end(&mut Vec::new()).await?);
    Ok(())
}
