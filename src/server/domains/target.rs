//! The `Target` domain, with flat attachments only.

use serde_json::{Value, json};
use uuid::Uuid;

use super::{Handler::Now, Method, Reply, done};
use crate::{
    collector::Target,
    server::{
        attachment::Attachment,
        connection::{Call, Connection},
        error::{Error, Result},
        message::AttachmentId,
        target_info::TargetInfo,
    },
};

pub(super) const METHODS: &[Method] = &[
    ("Target.getBrowserContexts", Now(|_| Ok(json!({ "browserContextIds": [] })))),
    ("Target.getTargets", Now(get_targets)),
    ("Target.getTargetInfo", Now(get_target_info)),
    ("Target.setDiscoverTargets", Now(set_discover_targets)),
    ("Target.setAutoAttach", Now(set_auto_attach)),
    ("Target.attachToTarget", Now(attach_to_target)),
    ("Target.attachToBrowserTarget", Now(attach_to_browser_target)),
    ("Target.detachFromTarget", Now(detach_from_target)),
    ("Target.createTarget", Now(create_target)),
    ("Target.closeTarget", Now(close_target)),
];

const FLAT_ONLY: &str = "Only flat sessions are supported; pass flatten: true";

fn get_targets(call: &mut Call) -> Reply {
    let connection = &*call.connection;
    let infos: Vec<_> = pages(connection).map(|page| describe(connection, &page)).collect();
    Ok(json!({ "targetInfos": infos }))
}

fn get_target_info(call: &mut Call) -> Reply {
    let target = match call.params.optional::<String>("targetId")? {
        Some(id) => find(call.connection, &id)?,
        None => call.attachment().target.clone(),
    };
    Ok(json!({ "targetInfo": describe(call.connection, &target) }))
}

fn set_discover_targets(call: &mut Call) -> Reply {
    let discover = call.params.required("discover")?;
    let was_discovering = std::mem::replace(&mut call.attachment().discovers, discover);
    if discover && !was_discovering {
        for target in [TargetInfo::Browser].into_iter().chain(pages(call.connection)) {
            announce(call, &call.attachment_id.clone(), &target);
        }
    }
    done()
}

/// Ignores the `filter`: Puppeteer's leaves pages out, expecting to reach them through tabs.
fn set_auto_attach(call: &mut Call) -> Reply {
    let (auto_attach, flatten) =
        (call.params.required("autoAttach")?, call.params.flag("flatten")?);
    if call.attachment().target != TargetInfo::Browser {
        return done();
    }
    if auto_attach && !flatten {
        return Err(Error::invalid_params(FLAT_ONLY));
    }
    let was_attaching = std::mem::replace(&mut call.attachment().auto_attaches, auto_attach);
    if auto_attach && !was_attaching {
        for page in pages(call.connection) {
            attach(call, call.attachment_id.clone(), page);
        }
    }
    done()
}

fn attach_to_target(call: &mut Call) -> Reply {
    let (id, flatten) = (call.params.required::<String>("targetId")?, call.params.flag("flatten")?);
    let target = find(call.connection, &id)?;
    if !flatten {
        return Err(Error::invalid_params(FLAT_ONLY));
    }
    Ok(json!({ "sessionId": attach(call, call.attachment_id.clone(), target) }))
}

fn attach_to_browser_target(call: &mut Call) -> Reply {
    Ok(json!({ "sessionId": attach(call, call.attachment_id.clone(), TargetInfo::Browser) }))
}

fn detach_from_target(call: &mut Call) -> Reply {
    let id = Some(call.params.required("sessionId")?);
    if !call.connection.attachments.contains_key(&id) {
        return Err(Error::invalid_params("No session with given id"));
    }
    detach(call, vec![id]);
    done()
}

/// `newPage()` gets another view of the same programs, which only this client sees.
fn create_target(call: &mut Call) -> Reply {
    let view = Target { id: new_id(), ..Target::all() };
    call.connection.views.push(view.clone());
    let page = TargetInfo::Page(view);
    for listener in attachments(call.connection, |it| it.discovers) {
        announce(call, &listener, &page);
    }
    for parent in attachments(call.connection, |it| it.auto_attaches) {
        attach(call, parent, page.clone());
    }
    Ok(json!({ "targetId": page.id() }))
}

/// A program's own target goes only from this client's sight, and is there when it next asks.
fn close_target(call: &mut Call) -> Reply {
    let id: String = call.params.required("targetId")?;
    find(call.connection, &id)?;
    call.connection.views.retain(|view| view.id != id);
    let mut attached = attachments(call.connection, |it| it.target.id() == id);
    attached.retain(Option::is_some);
    detach(call, attached);
    for listener in attachments(call.connection, |it| it.discovers) {
        call.emit(&listener, "Target.targetDestroyed", json!({ "targetId": id }));
    }
    Ok(json!({ "success": true }))
}

fn pages(connection: &Connection) -> impl Iterator<Item = TargetInfo> + use<> {
    let targets = connection.context.collector.targets();
    targets.into_iter().chain(connection.views.clone()).map(TargetInfo::Page)
}

fn find(connection: &Connection, id: &str) -> Result<TargetInfo> {
    let mut targets = pages(connection).chain([TargetInfo::Browser]);
    let target = targets.find(|target| target.id() == id);
    target.ok_or_else(|| Error::invalid_params("No target with given id found"))
}

fn attachments(connection: &Connection, test: impl Fn(&Attachment) -> bool) -> Vec<AttachmentId> {
    connection.attachments.iter().filter(|(_, it)| test(it)).map(|(id, _)| id.clone()).collect()
}

fn describe(connection: &Connection, target: &TargetInfo) -> Value {
    target.to_json(connection.attachments.values().any(|it| it.target.id() == target.id()))
}

fn announce(call: &mut Call, listener: &AttachmentId, target: &TargetInfo) {
    let info = describe(call.connection, target);
    call.emit(listener, "Target.targetCreated", json!({ "targetInfo": info }));
}

fn attach(call: &mut Call, parent: AttachmentId, target: TargetInfo) -> String {
    let (id, info) = (new_id(), target.to_json(true));
    let params = json!({ "sessionId": id, "targetInfo": info, "waitingForDebugger": false });
    call.emit(&parent, "Target.attachedToTarget", params);
    call.connection.attachments.insert(Some(id.clone()), Attachment::new(target, parent));
    id
}

/// Removes these attachments, and those made through them.
fn detach(call: &mut Call, mut ids: Vec<AttachmentId>) {
    while let Some(id) = ids.pop() {
        if let Some(gone) = call.connection.attachments.remove(&id) {
            ids.extend(attachments(call.connection, |it| it.parent == id));
            let params = json!({ "sessionId": id, "targetId": gone.target.id() });
            call.emit(&gone.parent, "Target.detachedFromTarget", params);
        }
    }
}

fn new_id() -> String {
    format!("{:X}", Uuid::new_v4().simple())
}
