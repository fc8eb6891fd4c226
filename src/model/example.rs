//! Builds traces for tests.

use std::sync::Arc;

use proptest::{prelude::ProptestConfig, test_runner::RngSeed};

use super::{
    Annotations, Body, Chunk, EventOrder, Fields, ImportedAnnotations, ProducerEvents,
    ProducerKind, StoredEvent, Thread, Trace, Track,
};
use crate::event::site::{Site, SiteId};

/// The same cases in every run, unless `PROPTEST_RNG_SEED` asks for others.
pub(crate) fn seeded() -> ProptestConfig {
    let config = ProptestConfig::default();
    let rng_seed =
        if let RngSeed::Random = config.rng_seed { RngSeed::Fixed(1) } else { config.rng_seed };
    ProptestConfig { rng_seed, ..config }
}

#[derive(Default)]
pub(crate) struct TraceBuilder {
    sites: Vec<Arc<Site>>,
    chunk: Chunk,
}

impl TraceBuilder {
    pub fn add(
        &mut self,
        (category, name): (&str, &str),
        thread: &Arc<Thread>,
        track: Track,
        start_ns: u64,
        body: Body,
        fields: &Fields,
    ) {
        let site = SiteId::from_index(self.sites.len());
        self.sites.push(Arc::new(Site {
            category: category.into(),
            name: name.into(),
            ..Site::default()
        }));
        let annotations = Annotations::Imported(ImportedAnnotations {
            fields: fields.encoded(),
            ..ImportedAnnotations::default()
        });
        self.chunk.push(&StoredEvent { site, thread, track, start_ns, body, annotations });
    }

    /// Gives the latest event a file and a line.
    pub fn locate_last(&mut self, (file, line): (&str, u32)) {
        let site = Arc::make_mut(self.sites.last_mut().unwrap());
        site.file = file.into();
        site.line = line;
    }

    pub fn build(self, order: EventOrder) -> Trace {
        let producer = ProducerEvents {
            kind: ProducerKind::Imported(order),
            sites: self.sites.into(),
            chunks: vec![self.chunk.seal()],
            ..ProducerEvents::default()
        };
        Trace { producers: vec![producer], is_finished: true, ..Trace::default() }
    }
}
