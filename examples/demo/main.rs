//! A small HTTP service under its own load, ready to be recorded.
//!
//!     cargo run --release --example demo [-- ADDRESS]
//!
//! ADDRESS is where DevTools connects, 127.0.0.1:9222 by default.

mod load;
mod painter;
mod service;

use std::error::Error;

use tokio::net::TcpListener;
use tracing_subscriber::prelude::*;

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<(), Box<dyn Error>> {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:9222".into());

    // These two lines are all that a service needs.
    let server = cdp_trace::serve(address)?;
    tracing_subscriber::registry().with(cdp_trace::layer()).init();

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let service_address = listener.local_addr()?;
    eprintln!("DevTools listening on {}", server.websocket_url());
    eprintln!("Serving pictures such as http://{service_address}/tiles/7");
    let port = server.local_addr().port();
    eprintln!(
        "\nRun `cdp-trace open --port {port}`, or paste this into Chrome, and press Record:\n"
    );
    eprintln!("{}", server.devtools_url());

    let app = service::router(painter::Painter::spawn()?);
    tokio::try_join!(axum::serve(listener, app).into_future(), load::run(service_address))?;
    Ok(())
}
