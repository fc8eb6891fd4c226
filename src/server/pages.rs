//! The pages that one client knows of and is attached to, kept in step with the collector.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    attachment::Attachment, connection::ClientConnection, message::AttachmentId,
    target_info::TargetInfo,
};
use crate::bounded::Exceeded;

impl ClientConnection {
    /// Tells the client of targets that have come and gone.
    ///
    /// One that has gone stays for as long as the client has a trace or a stream there: the trace
    /// of a crash is the one that matters most. Returns whether any stays for that reason.
    pub fn update_pages(&mut self) -> bool {
        let live: BTreeSet<_> = self
            .context
            .collector
            .directory()
            .targets()
            .into_iter()
            .map(TargetInfo::Page)
            .collect();
        let has_gone =
            |page: &&TargetInfo| matches!(page, TargetInfo::Page(_)) && !live.contains(page);
        let is_in_use = |page: &TargetInfo| {
            self.attachments
                .values()
                .any(|attachment| attachment.target == *page && attachment.is_busy())
        };
        let (staying, gone): (Vec<_>, Vec<_>) =
            self.pages.iter().filter(has_gone).cloned().partition(is_in_use);
        for page in gone {
            self.pages.retain(|known| *known != page);
            self.withdraw(&page);
        }
        let known: BTreeSet<_> = self.pages.iter().cloned().collect();
        for page in live.difference(&known) {
            self.add_page(page.clone());
        }
        !staying.is_empty()
    }

    pub fn add_page(&mut self, page: TargetInfo) {
        for listener in self.attachment_ids(|attachment| attachment.discovers) {
            self.announce(&listener, &page);
        }
        for parent in self.attachment_ids(|attachment| attachment.auto_attaches) {
            // At the limit the client can still see the page, and is told why if it attaches.
            _ = self.attach(parent, page.clone());
        }
        self.pages.push(page);
    }

    /// Detaches from a page, and says that it has gone.
    pub fn withdraw(&mut self, page: &TargetInfo) {
        self.detach(self.attachment_ids(|attachment| attachment.target == *page));
        for listener in self.attachment_ids(|attachment| attachment.discovers) {
            self.emit(&listener, "Target.targetDestroyed", json!({ "targetId": page.id() }));
        }
    }

    pub fn describe(&self, target: &TargetInfo) -> Value {
        target.to_json(self.attachments.values().any(|attachment| attachment.target == *target))
    }

    pub fn announce(&mut self, listener: &AttachmentId, target: &TargetInfo) {
        self.emit(listener, "Target.targetCreated", json!({ "targetInfo": self.describe(target) }));
    }

    pub fn attach(&mut self, parent: AttachmentId, target: TargetInfo) -> Result<String, Exceeded> {
        self.context.quotas.attachments.check(self.attachments.len())?;
        let memory = self.table_bytes.take(Attachment::BYTES)?;
        let id = new_id();
        let info = target.to_json(true);
        let params = json!({ "sessionId": id, "targetInfo": info, "waitingForDebugger": false });
        self.emit(&parent, "Target.attachedToTarget", params);
        self.attachments.insert(Some(id.clone()), Attachment::new(target, parent, memory));
        Ok(id)
    }

    /// Removes these attachments, and those made through them. The connection's own stays.
    pub fn detach(&mut self, mut ids: Vec<AttachmentId>) {
        ids.retain(Option::is_some);
        while let Some(id) = ids.pop() {
            if let Some(gone) = self.attachments.remove(&id) {
                ids.extend(self.attachment_ids(|attachment| attachment.parent == id));
                let params = json!({ "sessionId": id, "targetId": gone.target.id() });
                self.emit(&gone.parent, "Target.detachedFromTarget", params);
            }
        }
    }

    fn attachment_ids(&self, test: impl Fn(&Attachment) -> bool) -> Vec<AttachmentId> {
        self.attachments.iter().filter(|(_, it)| test(it)).map(|(id, _)| id.clone()).collect()
    }
}

pub(super) fn new_id() -> String {
    format!("{:X}", Uuid::new_v4().simple())
}
