//! The `Inventory` domain: what there is to trace, in more detail than CDP has words for.

use std::collections::BTreeMap;

use tokio::task::spawn_blocking;

use super::{MethodEntry, typed};
use crate::{
    collector::Target,
    panel::SourceDirs,
    recording::target_query,
    server::{
        access::Access::{Client, Owner},
        api::inventory::{
            Attach, Attached, Categories, CategoryEntry, GetCategories, GetPanelUrl, GetProviders,
            GetTargets, PanelUrl, ProviderEntry, Providers, TargetEntry, TargetState, Targets,
        },
        connection::MethodCall,
        discovery::private_panel,
        error::{Error, Result},
        params,
        target_info::TargetInfo,
        task::ScopedTask,
    },
    sources::attach::{self, DebuggingAddress},
};

pub(super) const METHODS: &[MethodEntry] = &[
    typed!(GetTargets, Client, get_targets),
    typed!(GetProviders, Client, get_providers),
    typed!(GetCategories, Client, get_categories),
    typed!(Attach, Owner, attach),
    typed!(GetPanelUrl, Owner, get_panel_url),
];

async fn get_targets(call: &mut MethodCall<'_>, _: GetTargets) -> Result<Targets> {
    let directory = call.connection.context.collector.directory();
    let mut live = BTreeMap::from([(Target::All, Vec::new())]);
    for producer in directory.producers() {
        for target in [Target::All, producer.target] {
            live.entry(target).or_default().extend(Some(producer.pid).filter(|&pid| pid != 0));
        }
    }
    let entry = |target: Target, state, pids| TargetEntry {
        name: target.name().into(),
        id: TargetInfo::Page(target).id(),
        state,
        pids,
    };
    let live = live.into_iter().map(|(target, pids)| entry(target, TargetState::Live, pids));
    let ended = directory.ended_targets().into_iter();
    let ended = ended.map(|target| entry(target, TargetState::Ended, Vec::new()));
    Ok(Targets { targets: live.chain(ended).collect() })
}

async fn get_providers(call: &mut MethodCall<'_>, _: GetProviders) -> Result<Providers> {
    let collector = call.connection.context.collector.clone();
    let providers = spawn_blocking(move || collector.directory().providers()).await?;
    let entries = providers.into_iter().map(|provider| ProviderEntry {
        pid: provider.pid,
        name: provider.name,
        target: provider.target.name().into(),
        recording: provider.is_recording,
    });
    Ok(Providers { providers: entries.collect() })
}

async fn get_categories(call: &mut MethodCall<'_>, _: GetCategories) -> Result<Categories> {
    let entries = call.categories().await?.into_iter().map(|(name, category)| CategoryEntry {
        name,
        description: category.description,
        tags: category.tags,
    });
    Ok(Categories { categories: entries.collect() })
}

async fn get_panel_url(call: &mut MethodCall<'_>, request: GetPanelUrl) -> Result<PanelUrl> {
    let context = &call.connection.context;
    let query = request.target.unwrap_or_default();
    let target = target_query::resolve(&query, context.collector.directory());
    let target = target.map_err(Error::server)?;
    let folders = SourceDirs::new(&request.source_dirs).map_err(Error::server)?;
    let (url, offer) = private_panel(context, &target, folders);
    call.connection.source_offer = Some(offer);
    Ok(url)
}

async fn attach(call: &mut MethodCall<'_>, request: Attach) -> Result<Attached> {
    let target = match (request.url, request.pid) {
        (Some(url), None) => attach_to_url(call, &url).await?,
        (None, Some(pid)) => attach_to_process(call, pid.try_into().unwrap_or(u32::MAX))?,
        _ => return Err(Error::invalid_params("Give either url or pid")),
    };
    Ok(Attached { name: target.name().into() })
}

fn attach_to_process(call: &mut MethodCall, pid: u32) -> Result<Target> {
    let connection = &mut *call.connection;
    let (target, life) =
        connection.context.watch(pid, connection.peer.pid, None).map_err(Error::server)?;
    connection.added_targets.push(ScopedTask::spawn(life));
    Ok(target)
}

async fn attach_to_url(call: &mut MethodCall<'_>, url: &str) -> Result<Target> {
    let address = url
        .parse::<DebuggingAddress>()
        .map_err(|error| params::unusable("params.url", &error.to_string()))?;
    let asked = address.clone();
    let target = spawn_blocking(move || attach::identify(&asked)).await?.map_err(Error::server)?;
    let context = &call.connection.context;
    if !context.collector.directory().targets().contains(&target) {
        let membership = context.attach(address, &target).map_err(Error::server)?;
        call.connection.added_targets.push(ScopedTask::spawn(async move {
            let _kept = membership;
            std::future::pending().await
        }));
    }
    Ok(target)
}
