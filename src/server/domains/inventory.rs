//! The `Inventory` domain: what there is to trace, in more detail than CDP has words for.

use serde_json::{Value, json};

use super::{
    Handler::{Later, Now},
    Method, Reply,
};
use crate::{
    collector::Target,
    server::{
        access::Access::{Client, Owner},
        connection::Call,
        error::Error,
        params,
        target_info::TargetInfo,
        task::Task,
    },
    sources::attach::{self, Address},
};

pub(super) const METHODS: &[Method] = &[
    ("Inventory.getTargets", Client, Now(get_targets)),
    ("Inventory.getProviders", Client, Later(|call| Box::pin(get_providers(call)))),
    ("Inventory.getCategories", Client, Later(|call| Box::pin(get_categories(call)))),
    ("Inventory.attach", Owner, Later(|call| Box::pin(attach(call)))),
];

fn get_targets(call: &mut Call) -> Reply {
    let collector = &call.connection.context.collector;
    let producers = collector.directory().producers();
    let live = collector.directory().targets().into_iter().map(|target| (target, "live"));
    let ended = collector.directory().ended_targets().into_iter().map(|target| (target, "ended"));
    let describe = |(target, state): (Target, _)| {
        let members = producers.iter().filter(|producer| target.includes(&producer.target));
        let pids: Vec<_> = members.map(|producer| producer.pid).filter(|&pid| pid != 0).collect();
        json!({ "name": target.name(), "state": state, "pids": pids, "id": TargetInfo::Page(target).id() })
    };
    Ok(json!({ "targets": live.chain(ended).map(describe).collect::<Value>() }))
}

async fn get_providers(call: &mut Call<'_>) -> Reply {
    let collector = call.connection.context.collector.clone();
    let providers = tokio::task::spawn_blocking(move || collector.directory().providers()).await?.into_iter().map(|it| {
        json!({ "pid": it.pid, "name": it.name, "target": it.target.name(), "recording": it.is_recording })
    });
    Ok(json!({ "providers": providers.collect::<Value>() }))
}

async fn get_categories(call: &mut Call<'_>) -> Reply {
    let categories = call.categories().await?.into_iter().map(|(name, category)| {
        json!({ "name": name, "description": category.description, "tags": category.tags })
    });
    Ok(json!({ "categories": categories.collect::<Value>() }))
}

async fn attach(call: &mut Call<'_>) -> Reply {
    let (url, pid) = (call.params.optional::<String>("url")?, call.params.optional::<u64>("pid")?);
    let url = match (url, pid) {
        (Some(url), None) => url,
        (None, Some(pid)) => {
            let watched = call.connection.context.watch(pid.try_into().unwrap_or(u32::MAX), None);
            let (target, life) = watched.map_err(Error::server)?;
            call.connection.added_targets.push(Task::spawn(life));
            return Ok(json!({ "name": target.name() }));
        }
        _ => return Err(Error::invalid_params("Give either url or pid")),
    };
    let address: Address = url.parse().map_err(|it: String| params::unusable("params.url", &it))?;
    let asked = address.clone();
    let target = tokio::task::spawn_blocking(move || attach::identify(&asked))
        .await?
        .map_err(Error::server)?;
    let context = &call.connection.context;
    if !context.collector.directory().targets().contains(&target) {
        let membership = context.attach(address, &target).map_err(Error::server)?;
        call.connection.added_targets.push(Task::spawn(async move {
            let _kept = membership;
            std::future::pending().await
        }));
    }
    Ok(json!({ "name": target.name() }))
}
