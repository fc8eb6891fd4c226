//! Runs the user's Chrome for as long as one page is open, with a profile that is then removed.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitIdStatus, geteuid, kill_process_group, waitid,
};
use serde_json::json;
use tempfile::TempDir;

use super::pipe::{Pipe, PipeError, StopFlag};
use crate::cli::Result;

const PATH_VARIABLE: &str = "CHROME_PATH";
const USUAL_NAMES: [&str; 6] = [
    "google-chrome",
    "google-chrome-stable",
    "chromium",
    "chromium-browser",
    "microsoft-edge",
    "brave-browser",
];
const DISPLAY_VARIABLES: [&str; 2] = ["DISPLAY", "WAYLAND_DISPLAY"];
const NO_DISPLAY: &str = "there is no display (neither DISPLAY nor WAYLAND_DISPLAY is set)";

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
/// The browser wants its pipe as descriptors 3 and 4, which `Command` has no safe way to set.
const WITH_PIPE: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;

/// Chromium now and then crashes when a page is driven while its window is still being set up.
const MAX_STARTS: u32 = 3;
const SOCKET_NAME: &str = "SingletonSocket";
const LOG_NAME: &str = "browser.log";
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const FIRST_PAGE_TIMEOUT: Duration = Duration::from_secs(60);
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Network {
    LoopbackOnly,
    Open,
}

/// A browser that has been found, and that may have a display.
pub(super) struct Installation(OsString);

impl Installation {
    pub fn find() -> Result<Self> {
        // This one may be headless, and need no display.
        if let Some(path) = env::var_os(PATH_VARIABLE).filter(|path| !path.is_empty()) {
            if !crate::cli::is_found(&path) {
                return Err(format!(
                    "{PATH_VARIABLE} names {}, which does not exist",
                    path.display()
                )
                .into());
            }
            return Ok(Self(path));
        }
        if !has_display() {
            return Err(NO_DISPLAY.into());
        }
        let name = USUAL_NAMES.into_iter().find(|name| crate::cli::is_found(name.as_ref()));
        let name = name.ok_or(format!(
            "found no Chrome or Chromium on PATH; install one, or name it in {PATH_VARIABLE}"
        ))?;
        Ok(Self(name.into()))
    }

    /// Has `load` fill a page, and then waits until the user closes it or `stop` is set.
    pub fn show(
        &self,
        network: Network,
        stop: &StopFlag,
        load: impl Fn(&mut Pipe) -> std::result::Result<(), PipeError>,
    ) -> Result {
        let mut starts_left = MAX_STARTS;
        loop {
            let mut browser = Browser::start(self, network, stop)?;
            starts_left -= 1;
            let attached = browser.attach_to_page();
            let has_page = attached.is_ok();
            let mut outcome = attached.and_then(|()| load(&mut browser.pipe));
            let has_loaded = outcome.is_ok();
            while outcome.is_ok() {
                outcome = browser.pipe.pause(Duration::from_hours(1));
            }
            return match outcome {
                Err(PipeError::Closed) if has_loaded || stop.load(Relaxed) => Ok(()),
                Err(PipeError::BrowserExited) if !has_page => {
                    Err(browser.describe_early_exit(self).into())
                }
                Err(PipeError::Closed | PipeError::BrowserExited) => match browser.failure() {
                    None => Ok(()),
                    Some(_) if !has_loaded && starts_left > 0 => continue,
                    Some(failure) => Err(format!("the browser crashed, with {failure}").into()),
                },
                outcome => Ok(outcome?),
            };
        }
    }
}

fn has_display() -> bool {
    DISPLAY_VARIABLES.iter().any(|name| env::var_os(name).is_some_and(|value| !value.is_empty()))
}

/// Dropping it ends all of its processes, and removes its profile.
struct Browser {
    process: Child,
    pipe: Pipe,
    profile: TempDir,
}

impl Browser {
    fn start(
        Installation(program): &Installation,
        network: Network,
        stop: &StopFlag,
    ) -> Result<Self> {
        let profile = super::private_folder("cdp-trace-browser-");
        let profile =
            profile.map_err(|error| format!("cannot make a profile for the browser: {error}"))?;
        let mut profile_flag = OsString::from("--user-data-dir=");
        profile_flag.push(profile.path());

        let mut command = Command::new("/bin/sh");
        command.args(["-c", WITH_PIPE]).arg(program).args(FLAGS).arg(profile_flag);
        // Its crash reports go there, and not into the profile.
        command.env("CHROME_CONFIG_HOME", profile.path());
        if network == Network::LoopbackOnly {
            command.args(OFFLINE_FLAGS);
        }
        // Its sandbox refuses to start for root.
        if geteuid().is_root() {
            command.arg("--no-sandbox");
        }
        // In a group of its own it does not get the terminal's Ctrl-C, and can be closed in order.
        command.process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.stderr(File::create(profile.path().join(LOG_NAME))?).spawn()?;
        let (input, output) =
            process.stdin.take().zip(process.stdout.take()).ok_or("the browser has no pipe")?;
        Ok(Self { pipe: Pipe::new(input, output, stop.clone())?, process, profile })
    }

    fn attach_to_page(&mut self) -> std::result::Result<(), PipeError> {
        let deadline = Instant::now() + FIRST_PAGE_TIMEOUT;
        while Instant::now() < deadline {
            let targets =
                self.pipe.call("Target.getTargets", json!({ "filter": [{ "type": "page" }] }))?;
            if let Some(id) = targets["targetInfos"][0].get("targetId") {
                let mut attached = self
                    .pipe
                    .call("Target.attachToTarget", json!({ "targetId": id, "flatten": true }))?;
                self.pipe.page_session = Some(attached["sessionId"].take());
                return Ok(());
            }
            self.pipe.pause(POLL_INTERVAL)?;
        }
        Err(PipeError::Failed("the browser opened no window".into()))
    }

    fn describe_early_exit(&self, Installation(program): &Installation) -> String {
        let log = fs::read(self.log_path()).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let last_words = log.lines().rfind(|line| !line.trim().is_empty());
        let last_words = last_words.map(|line| format!(", saying {line:?}")).unwrap_or_default();
        let cause = if has_display() { String::new() } else { format!("; {NO_DISPLAY}") };
        format!("{} exited at once{last_words}{cause}", program.display())
    }

    /// It waits for a while. The process is not reaped, so that no other can take its group's number.
    fn wait_for_exit(&self) -> Option<WaitIdStatus> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let deadline = Instant::now() + EXIT_TIMEOUT;
        loop {
            match waitid(WaitId::Pid(Pid::from_child(&self.process)), options) {
                Ok(None) if Instant::now() < deadline => thread::sleep(POLL_INTERVAL),
                status => return status.ok().flatten(),
            }
        }
    }

    /// How it ended, unless that was in order.
    fn failure(&self) -> Option<String> {
        let status = self.wait_for_exit()?;
        let code = status.exit_status().filter(|&code| code != 0);
        let signal = status.terminating_signal().map(|signal| format!("signal {signal}"));
        signal.or(code.map(|code| format!("status {code}")))
    }

    fn log_path(&self) -> PathBuf {
        self.profile.path().join(LOG_NAME)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.pipe.page_session = None;
        _ = self.pipe.send("Browser.close", json!({}));
        self.wait_for_exit();
        _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        _ = self.process.wait();
        // A browser that has crashed leaves the folder of its socket, which is outside its profile.
        if let Ok(socket) = fs::read_link(self.profile.path().join(SOCKET_NAME)) {
            _ = fs::remove_file(socket.with_file_name("SingletonCookie"));
            _ = fs::remove_file(&socket);
            _ = socket.parent().map(fs::remove_dir);
        }
    }
}
