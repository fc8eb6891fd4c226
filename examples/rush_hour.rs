//! A shop that serves many requests at once, and exits. One search is far slower than the rest.
//!
//!     cdp-trace record --open -- cargo run --example rush_hour [REQUESTS]
//!
//! There are 200 requests by default.

use std::{hint::black_box, time::Duration};

use tokio::{
    task::{JoinSet, spawn_blocking},
    time::sleep,
};
use tracing::{Span, instrument};
use tracing_subscriber::prelude::*;

const SLOW_REQUEST: u64 = 5;

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<(), std::num::ParseIntError> {
    let count = std::env::args().nth(1).map_or(Ok(200), |count| count.parse())?;
    tracing_subscriber::registry().with(cdp_trace::layer()).init();

    let path = |number| match number {
        SLOW_REQUEST => "/search/a".into(),
        _ => format!("/search/item-{number}"),
    };
    (0..count).map(|number| request(path(number), number)).collect::<JoinSet<_>>().join_all().await;
    Ok(())
}

#[instrument(skip(number))]
async fn request(path: String, number: u64) {
    let word = path.trim_start_matches("/search/");
    tokio::join!(load_user(number), search(word, number));
    let request = Span::current();
    _ = spawn_blocking(move || request.in_scope(render)).await;
}

#[instrument]
async fn load_user(user: u64) {
    db_query("SELECT * FROM users WHERE id = ?", 20 + user % 30).await;
    db_query("SELECT * FROM carts WHERE user_id = ?", 30 + user % 20).await;
}

#[instrument(skip(number))]
async fn search(word: &str, number: u64) {
    // One letter matches nearly every item.
    let milliseconds = if word.len() == 1 { 600 } else { 60 + number * 37 % 140 };
    db_query("SELECT * FROM items WHERE name LIKE ?", milliseconds).await;
}

/// Stands in for a database.
#[instrument(skip(milliseconds))]
async fn db_query(sql: &str, milliseconds: u64) {
    sleep(Duration::from_millis(milliseconds)).await;
}

#[instrument]
fn render() {
    // Stands in for reading a template.
    std::thread::sleep(Duration::from_millis(20));
    let mut checksum = 0u64;
    for byte in 0..100_000 {
        checksum = black_box(checksum.rotate_left(5) ^ byte);
    }
}
