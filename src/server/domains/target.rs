//! The `Target` domain, with flat attachments only.

use serde_json::json;

use super::{
    Handler::{Later, Now},
    MethodEntry, Reply, done,
};
use crate::server::{
    access::Access::Client,
    connection::{ClientConnection, MethodCall},
    error::{Error, Result},
    pages::new_id,
    target_info::TargetInfo,
};

pub(super) const METHODS: &[MethodEntry] = &[
    ("Target.getBrowserContexts", Client, Now(|_| Ok(json!({ "browserContextIds": [] })))),
    ("Target.getTargets", Client, Now(get_targets)),
    ("Target.getTargetInfo", Client, Now(get_target_info)),
    ("Target.setDiscoverTargets", Client, Now(set_discover_targets)),
    ("Target.setAutoAttach", Client, Now(set_auto_attach)),
    ("Target.attachToTarget", Client, Now(attach_to_target)),
    ("Target.attachToBrowserTarget", Client, Now(attach_to_browser_target)),
    ("Target.detachFromTarget", Client, Later(|call| Box::pin(detach_from_target(call)))),
    ("Target.createTarget", Client, Now(create_target)),
    ("Target.closeTarget", Client, Later(|call| Box::pin(close_target(call)))),
];

const FLAT_ONLY: &str = "Only flat sessions are supported; pass flatten: true";

fn get_targets(call: &mut MethodCall) -> Reply {
    let pages = pages(call.connection);
    let infos: Vec<_> = pages.iter().map(|page| call.connection.describe(page)).collect();
    Ok(json!({ "targetInfos": infos }))
}

fn get_target_info(call: &mut MethodCall) -> Reply {
    let own = call.attachment().target.clone();
    let id = call.params.optional::<String>("targetId")?;
    let target = id.map_or(Ok(own), |id| find(call.connection, &id))?;
    Ok(json!({ "targetInfo": call.connection.describe(&target) }))
}

fn set_discover_targets(call: &mut MethodCall) -> Reply {
    let (discover, pages) = (call.params.required("discover")?, pages(call.connection));
    let was_discovering = std::mem::replace(&mut call.attachment().discovers, discover);
    if discover && !was_discovering {
        for target in [TargetInfo::Browser].iter().chain(&pages) {
            call.connection.announce(&call.attachment_id, target);
        }
    }
    done()
}

/// Ignores the `filter`: Puppeteer's leaves pages out, expecting to reach them through tabs.
fn set_auto_attach(call: &mut MethodCall) -> Reply {
    let (auto_attach, flatten) =
        (call.params.required("autoAttach")?, call.params.flag("flatten")?);
    if call.attachment().target != TargetInfo::Browser {
        return done();
    }
    if auto_attach && !flatten {
        return Err(Error::invalid_params(FLAT_ONLY));
    }
    let pages = pages(call.connection);
    let was_attaching = std::mem::replace(&mut call.attachment().auto_attaches, auto_attach);
    if auto_attach && !was_attaching {
        for page in pages {
            call.connection.attach(call.attachment_id.clone(), page)?;
        }
    }
    done()
}

fn attach_to_target(call: &mut MethodCall) -> Reply {
    let (id, flatten) = (call.params.required::<String>("targetId")?, call.params.flag("flatten")?);
    let target = find(call.connection, &id)?;
    if !flatten {
        return Err(Error::invalid_params(FLAT_ONLY));
    }
    Ok(json!({ "sessionId": call.connection.attach(call.attachment_id.clone(), target)? }))
}

fn attach_to_browser_target(call: &mut MethodCall) -> Reply {
    let id = call.connection.attach(call.attachment_id.clone(), TargetInfo::Browser)?;
    Ok(json!({ "sessionId": id }))
}

async fn detach_from_target(call: &mut MethodCall<'_>) -> Reply {
    let id = Some(call.params.required("sessionId")?);
    if !call.connection.attachments.contains_key(&id) {
        return Err(Error::invalid_params("No session with given id"));
    }
    call.connection.detach(vec![id]);
    wait_for_traces_to_end(call).await?;
    done()
}

/// `newPage()` gets another view of the same programs, which only this client sees.
fn create_target(call: &mut MethodCall) -> Reply {
    let id = new_id();
    let views = pages(call.connection)
        .into_iter()
        .filter(|page| matches!(page, TargetInfo::View(_)))
        .count();
    call.connection.context.quotas.attachments.check(views + 1)?;
    call.connection.add_page(TargetInfo::View(id.clone()));
    Ok(json!({ "targetId": id }))
}

/// A program's own target goes only from this client's sight, and is there when it next asks.
async fn close_target(call: &mut MethodCall<'_>) -> Reply {
    let target = find(call.connection, &call.params.required::<String>("targetId")?)?;
    call.connection.pages.retain(|page| *page != target || matches!(page, TargetInfo::Page(_)));
    call.connection.withdraw(&target);
    wait_for_traces_to_end(call).await?;
    Ok(json!({ "success": true }))
}

/// The reply to a command that detaches promises that the traces of those attachments are over.
async fn wait_for_traces_to_end(call: &mut MethodCall<'_>) -> Result<()> {
    let collector = call.connection.context.collector.clone();
    Ok(tokio::task::spawn_blocking(move || collector.settle()).await?)
}

/// From its first look the connection keeps them up to date, between commands.
fn pages(connection: &mut ClientConnection) -> Vec<TargetInfo> {
    if connection.pages.is_empty() {
        connection.update_pages();
    }
    connection.pages.clone()
}

fn find(connection: &mut ClientConnection, id: &str) -> Result<TargetInfo> {
    let mut targets = pages(connection).into_iter().chain([TargetInfo::Browser]);
    let target = targets.find(|target| target.id() == id);
    target.ok_or_else(|| Error::invalid_params("No target with given id found"))
}
