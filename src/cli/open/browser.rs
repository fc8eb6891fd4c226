//! Runs the user's Chrome for as long as one page is open, with a profile that is then removed.

use std::{
    ffi::OsString,
    fs::{self, File},
    io,
    path::PathBuf,
    process::{Child, ExitStatus},
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use super::{
    installation::{Installation, NO_DISPLAY, has_display},
    page::{ViewerError, ViewerPage},
    pipe::{PipeTransport, StopFlag},
};
use crate::{
    cli::Result,
    os::{self, signals},
    temporary,
};

const FLAGS: [&str; 11] = [
    "--remote-debugging-pipe",
    // An app's window has no tabs and no address bar, which leaves more room for the chart.
    "--app=data:text/html,<title>cdp-trace</title>",
    "--window-size=1400,900",
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-breakpad",
    // Otherwise a new profile asks to unlock the user's keyring.
    "--password-store=basic",
    // Otherwise a bar warns of the other flags.
    "--test-type",
];
const OFFLINE_FLAGS: [&str; 2] =
    ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"];

/// Chromium now and then crashes when a page is driven while its window is still being set up.
const MAX_STARTS: u32 = 3;
const SOCKET_NAME: &str = "SingletonSocket";
const LOG_NAME: &str = "browser.log";
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Network {
    LoopbackOnly,
    Open,
}

/// A signal then closes the browser in order, where it would have left its profile behind.
pub(in crate::cli) fn stop_on_signals() -> io::Result<StopFlag> {
    let stop = StopFlag::default();
    for signal in signals::stops() {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    Ok(stop)
}

impl Installation {
    /// Has `load` fill a page, and then waits until the user closes it or `stop` is set.
    pub(super) fn show(
        &self,
        network: Network,
        stop: &StopFlag,
        load: impl Fn(&mut ViewerPage) -> std::result::Result<(), ViewerError>,
    ) -> Result {
        let mut starts_left = MAX_STARTS;
        loop {
            let mut browser = ViewerBrowser::start(self, network, stop)?;
            starts_left -= 1;
            let attached = browser.page.attach();
            let has_page = attached.is_ok();
            let mut outcome = attached.and_then(|()| load(&mut browser.page));
            let has_loaded = outcome.is_ok();
            while outcome.is_ok() {
                outcome = browser.page.pause(Duration::from_hours(1));
            }
            return match outcome {
                Err(ViewerError::Closed) if has_loaded || stop.load(Relaxed) => Ok(()),
                Err(ViewerError::BrowserExited) if !has_page => {
                    Err(browser.describe_early_exit(self).into())
                }
                Err(ViewerError::Closed | ViewerError::BrowserExited) => match browser.failure() {
                    None => Ok(()),
                    Some(_) if !has_loaded && starts_left > 0 => continue,
                    Some(failure) => Err(format!("the browser crashed, with {failure}").into()),
                },
                outcome => Ok(outcome?),
            };
        }
    }
}

/// Dropping it ends all of its processes, and removes its profile.
struct ViewerBrowser {
    process: Child,
    page: ViewerPage,
    profile: TempDir,
}

impl ViewerBrowser {
    fn start(
        Installation(program): &Installation,
        network: Network,
        stop: &StopFlag,
    ) -> Result<Self> {
        let profile = temporary::private_folder();
        let profile =
            profile.map_err(|error| format!("cannot make a profile for the browser: {error}"))?;
        let mut profile_flag = OsString::from("--user-data-dir=");
        profile_flag.push(profile.path());

        let log = File::create(profile.path().join(LOG_NAME))?;
        let (commands, to_browser) = io::pipe()?;
        let (from_browser, replies) = io::pipe()?;
        let process = os::browser::spawn(program, commands, replies, |command| {
            command.args(FLAGS).arg(profile_flag).stderr(log);
            // Its crash reports go there, and not into the profile.
            command.env("CHROME_CONFIG_HOME", profile.path());
            if network == Network::LoopbackOnly {
                command.args(OFFLINE_FLAGS);
            }
        })?;
        let page = ViewerPage::new(PipeTransport::new(to_browser, from_browser, stop.clone())?);
        Ok(Self { process, page, profile })
    }

    fn describe_early_exit(&self, Installation(program): &Installation) -> String {
        let log = fs::read(self.log_path()).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let last_words = log.lines().rfind(|line| !line.trim().is_empty());
        let last_words = last_words.map(|line| format!(", saying {line:?}")).unwrap_or_default();
        let cause = if has_display() { String::new() } else { format!("; {NO_DISPLAY}") };
        format!("{} exited at once{last_words}{cause}", program.display())
    }

    /// It waits only for a while.
    fn wait_for_exit(&mut self) -> Option<ExitStatus> {
        let deadline = Instant::now() + EXIT_TIMEOUT;
        loop {
            match os::browser::exit_status(&mut self.process) {
                Ok(None) if Instant::now() < deadline => thread::sleep(POLL_INTERVAL),
                status => return status.ok().flatten(),
            }
        }
    }

    /// How it ended, unless that was in order.
    fn failure(&mut self) -> Option<String> {
        self.wait_for_exit().filter(|status| !status.success()).map(os::browser::describe)
    }

    fn log_path(&self) -> PathBuf {
        self.profile.path().join(LOG_NAME)
    }
}

impl Drop for ViewerBrowser {
    fn drop(&mut self) {
        self.page.close_browser();
        self.wait_for_exit();
        os::browser::kill(&mut self.process);
        _ = self.process.wait();
        // A browser that has crashed leaves the folder of its socket, which is outside its profile.
        if let Ok(socket) = fs::read_link(self.profile.path().join(SOCKET_NAME)) {
            _ = fs::remove_file(socket.with_file_name("SingletonCookie"));
            _ = fs::remove_file(&socket);
            _ = socket.parent().map(fs::remove_dir);
        }
    }
}
