//! Memory dumps: those that a client requests, and those that `memoryDumpConfig` repeats.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::{config, running_in_reach};
use crate::{
    collector::SessionHandle,
    event::memory_dump::{DumpLevel, DumpRequest},
    server::{
        connection::MethodCall,
        domains::Reply,
        error::Result,
        params::{self, Choice, FromParam, Params},
        task::ScopedTask,
    },
};

const MAX_TRIGGERS: usize = 8;
/// It allows for a deterministic dump, which runs the program's own clean-up.
const TIMEOUT: Duration = Duration::from_secs(5);
/// A periodic dump waits about one period, so that a frozen process does not starve the rest.
const MIN_TIMEOUT: Duration = Duration::from_millis(250);

impl Choice for DumpLevel {
    const CHOICES: &[(&str, Self)] = &Self::NAMES;
}

#[derive(Default, PartialEq)]
pub(super) struct DumpConfig {
    /// Without a list every level is allowed.
    allowed: Option<Vec<DumpLevel>>,
    triggers: Vec<PeriodicDump>,
}

#[derive(Clone, Copy, PartialEq)]
struct PeriodicDump {
    level: DumpLevel,
    interval: Duration,
}

impl DumpConfig {
    fn allows(&self, level: DumpLevel) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed.contains(&level))
    }

    pub fn start_triggers(&self, session: &Arc<SessionHandle>) -> impl Iterator<Item = ScopedTask> {
        self.triggers.iter().map(|&PeriodicDump { level, interval }| {
            let session = Arc::downgrade(session);
            ScopedTask::repeat(interval, move || {
                let request = DumpRequest::periodic(level);
                let session = session.upgrade();
                async move {
                    _ = spawn_blocking(move || {
                        Some(session?.dump_memory(request, interval.clamp(MIN_TIMEOUT, TIMEOUT)))
                    })
                    .await
                }
            })
        })
    }
}

impl FromParam for DumpConfig {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        let mut params = Params::from_param(params::with_camel_case_keys(value), path)?;
        let config = Self {
            allowed: params.optional("allowedDumpModes")?,
            triggers: params.optional("triggers")?.unwrap_or_default(),
        };
        if config.triggers.len() > MAX_TRIGGERS {
            return Err(params::unusable(
                path,
                &format!("it has more than {MAX_TRIGGERS} triggers"),
            ));
        }
        if let Some(trigger) = config.triggers.iter().find(|trigger| !config.allows(trigger.level))
        {
            let level = trigger.level.name();
            return Err(params::unusable(
                path,
                &format!("a trigger's mode, {level}, is not allowed"),
            ));
        }
        Ok(config)
    }
}

impl FromParam for PeriodicDump {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        let mut params = Params::from_param(params::with_camel_case_keys(value), path)?;
        let level = params.required("mode")?;
        if params.optional::<String>("type")?.is_some_and(|kind| kind != "periodic_interval") {
            return Err(params::unusable(path, "the only type is periodic_interval"));
        }
        let ms = params.optional::<f64>("periodicIntervalMs")?;
        let ms = ms.or(params.optional("minTimeBetweenDumpsMs")?).filter(|&ms| ms > 0.0);
        let ms =
            ms.ok_or_else(|| params::unusable(path, "periodic_interval_ms must be above 0"))?;
        Ok(Self { level, interval: config::interval(ms) })
    }
}

pub(super) async fn request_dump(call: &mut MethodCall<'_>) -> Reply {
    let deterministic = call.params.flag("deterministic")?;
    let level = call.params.optional("levelOfDetail")?.unwrap_or(DumpLevel::Detailed);
    let sessions: Vec<_> = running_in_reach(call)?
        .filter(|running| running.dumps.allows(level))
        .map(|running| running.session.clone())
        .collect();
    let request = DumpRequest::explicit(level, deterministic);
    let dump =
        move || sessions.iter().filter(|session| session.dump_memory(request, TIMEOUT)).count();
    let success = spawn_blocking(dump).await? > 0;
    Ok(json!({ "dumpGuid": format!("{:#x}", request.id), "success": success }))
}
