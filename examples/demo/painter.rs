//! A thread that draws the Mandelbrot set. Its spans come from the macros.

use std::{
    io,
    sync::{
        atomic::{AtomicU32, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use cdp_trace::{Flow, counter, span};
use tokio::sync::oneshot;

const WIDTH: usize = 160;
const HEIGHT: usize = 60;
const MAX_STEPS: usize = 1500;
const SHADES: &[u8] = b" .:-=+*#%@";

static QUEUE_DEPTH: AtomicU32 = AtomicU32::new(0);

struct Job {
    zoom: f64,
    flow: Flow,
    reply: oneshot::Sender<String>,
}

pub struct Painter(mpsc::Sender<Job>);

impl Painter {
    pub fn spawn() -> io::Result<Self> {
        let (sender, jobs) = mpsc::channel();
        thread::Builder::new().name("painter".into()).spawn(|| {
            for job in jobs {
                work(job);
            }
        })?;
        Ok(Self(sender))
    }

    pub fn paint(&self, zoom: f64) -> oneshot::Receiver<String> {
        let span = span!("painter", "enqueue");
        // Outside the macro, whose arguments are evaluated only while someone records.
        let depth = QUEUE_DEPTH.fetch_add(1, Relaxed) + 1;
        counter!("painter", "queue_depth", depth);
        let (reply, picture) = oneshot::channel();
        _ = self.0.send(Job { zoom, flow: span.start_flow(), reply });
        picture
    }
}

/// A coarse picture, cheap enough to draw on the spot.
pub fn preview(zoom: f64) -> String {
    let _span = span!("painter", "preview");
    shade(&iterate((0..HEIGHT).step_by(6), zoom))
}

fn work(job: Job) {
    let span = span!("painter", "Paint", zoom = job.zoom);
    span.end_flow(job.flow);
    let halves = [0..HEIGHT / 2, HEIGHT / 2..HEIGHT].map(|rows| iterate(rows, job.zoom));
    let picture = shade(&halves.concat());
    span.arg("bytes", picture.len());
    let depth = QUEUE_DEPTH.fetch_sub(1, Relaxed) - 1;
    counter!("painter", "queue_depth", depth);
    _ = job.reply.send(picture);
}

fn iterate(rows: impl Iterator<Item = usize>, zoom: f64) -> Vec<usize> {
    let _span = span!("painter", "iterate");
    rows.flat_map(|y| (0..WIDTH).map(move |x| steps_to_escape(x, y, zoom))).collect()
}

fn steps_to_escape(x: usize, y: usize, zoom: f64) -> usize {
    let offset = |at: usize, size: usize| (at as f64 / size as f64 - 0.5) * 3.0 / zoom;
    let (c_re, c_im) = (offset(x, WIDTH) - 0.75, offset(y, HEIGHT) + 0.1);
    let (mut re, mut im) = (0.0, 0.0);
    let stays = |_: &usize| {
        (re, im) = (re * re - im * im + c_re, 2.0 * re * im + c_im);
        re * re + im * im < 4.0
    };
    (0..MAX_STEPS).take_while(stays).count()
}

fn shade(steps: &[usize]) -> String {
    let _span = span!("painter", "shade");
    let shade = |&steps: &usize| char::from(SHADES[(steps / 4).min(SHADES.len() - 1)]);
    steps.chunks(WIDTH).flat_map(|row| row.iter().map(shade).chain(['\n'])).collect()
}
