//! The `Inventory` domain: what there is to trace, in more detail than CDP has words for.

use serde_json::{Value, json};

use super::{Handler::Now, Method, Reply};
use crate::{
    collector::Target,
    server::{connection::Call, target_info::TargetInfo},
};

pub(super) const METHODS: &[Method] = &[
    ("Inventory.getTargets", Now(get_targets)),
    ("Inventory.getProviders", Now(get_providers)),
    ("Inventory.getCategories", Now(get_categories)),
];

fn get_targets(call: &mut Call) -> Reply {
    let collector = &call.connection.context.collector;
    let producers = collector.producers();
    let live = collector.targets().into_iter().map(|target| (target, "live"));
    let ended = collector.ended_targets().into_iter().map(|target| (target, "ended"));
    let describe = |(target, state): (Target, _)| {
        let members = producers.iter().filter(|producer| target.includes(&producer.target));
        let pids: Vec<_> = members.map(|producer| producer.pid).collect();
        json!({ "name": target.name(), "state": state, "pids": pids, "id": TargetInfo::Page(target).id() })
    };
    Ok(json!({ "targets": live.chain(ended).map(describe).collect::<Value>() }))
}

fn get_providers(call: &mut Call) -> Reply {
    let providers = call.connection.context.collector.producers().into_iter().map(|it| {
        json!({ "pid": it.pid, "name": it.name, "target": it.target.name(), "recording": it.is_recording })
    });
    Ok(json!({ "providers": providers.collect::<Value>() }))
}

fn get_categories(call: &mut Call) -> Reply {
    let categories = call.categories().into_iter().map(|(name, category)| {
        json!({ "name": name, "description": category.description, "tags": category.tags })
    });
    Ok(json!({ "categories": categories.collect::<Value>() }))
}
