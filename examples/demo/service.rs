//! The HTTP side. Its spans come through `tracing`: its own, and those of tower-http.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    extract::{Path, State},
    http::StatusCode,
    routing::get,
};
use tower_http::trace::{DefaultMakeSpan, TraceLayer};

use crate::painter::{self, Painter};

const CACHED_TILES: usize = 4;

struct App {
    painter: Painter,
    cache: Mutex<VecDeque<(u32, String)>>,
}

pub fn router(painter: Painter) -> Router {
    let app = Arc::new(App { painter, cache: Mutex::default() });
    // By default its span is DEBUG, which the layer leaves out.
    let spans = TraceLayer::new_for_http()
        .make_span_with(DefaultMakeSpan::new().level(tracing::Level::INFO));
    Router::new().route("/tiles/{id}", get(tile)).layer(spans).with_state(app)
}

async fn tile(State(app): State<Arc<App>>, Path(id): Path<u32>) -> Result<String, StatusCode> {
    let zoom = load_settings(id).await;
    if let Some(picture) = app.cached(id) {
        return Ok(picture);
    }
    let picture = render(&app.painter, zoom).await.ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
    app.remember(id, picture.clone());
    Ok(picture)
}

/// Stands in for a database.
#[tracing::instrument]
async fn load_settings(id: u32) -> f64 {
    tokio::time::sleep(Duration::from_millis(10 + u64::from(id % 4) * 5)).await;
    1.0 + f64::from(id % 16)
}

#[tracing::instrument(skip(painter), fields(bytes))]
async fn render(painter: &Painter, zoom: f64) -> Option<String> {
    let full = painter.paint(zoom);
    let picture = painter::preview(zoom) + &full.await.ok()?;
    tracing::Span::current().record("bytes", picture.len());
    Some(picture)
}

impl App {
    fn cached(&self, id: u32) -> Option<String> {
        let _span = cdp_trace::span!("cache", "lookup", id = id);
        let cache = self.cache.lock().ok()?;
        let picture = cache.iter().find(|entry| entry.0 == id).map(|entry| entry.1.clone());
        if picture.is_none() {
            cdp_trace::instant!("cache", "cache_miss", id = id);
        }
        picture
    }

    fn remember(&self, id: u32, picture: String) {
        if let Ok(mut cache) = self.cache.lock() {
            cache.push_front((id, picture));
            cache.truncate(CACHED_TILES);
        }
    }
}
