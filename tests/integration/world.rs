//! A folder and a socket's path of a test's own, and the commands that are run there.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::programs::{CLI, printed};

pub struct World(TempDir);

impl World {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn socket(&self) -> PathBuf {
        self.0.path().join("socket")
    }

    /// In the folder that every process starts in.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn files(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn command(&self, program: impl AsRef<Path>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(arguments).env("CDP_TRACE_SOCKET", self.socket()).env_remove("RUST_LOG");
        command.current_dir(self.0.path());
        command
    }

    pub fn cli(&self, arguments: &[&str]) -> Command {
        self.command(CLI, arguments)
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.cli(arguments).output().unwrap()
    }

    /// Runs a command that must succeed, and gives all that it printed.
    #[track_caller]
    pub fn succeed(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{}", printed(&output));
        printed(&output)
    }

    /// Runs a command that must succeed, and parses its output.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        let output = self.run(arguments);
        assert!(output.status.success(), "{}", printed(&output));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Runs a command that must fail, and gives all that it printed.
    #[track_caller]
    pub fn fail(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert!(!output.status.success(), "{}", printed(&output));
        printed(&output)
    }
}
