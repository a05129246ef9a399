//! Takes in the owner's decision, from their DM or from a shell.

use sha2::{Digest, Sha256};

use super::{Progress, Reviews};
use crate::disk::Step;
use crate::tasks::{Decision, End, Ending, Review, ShellRequest, Task};
use crate::wire::ids::{LocalId, ReviewId};
use crate::wire::subject::Subject;

impl Reviews<'_> {
    pub fn decide(&mut self, id: &LocalId, decision: Decision) {
        self.close_lease(id);
        self.state.order.reconsider();
        if self.sends.place_of(&Subject::Review(id.clone())).is_none() {
            self.stop_sending(id);
        }
        let nonce = Sha256::digest(format!(
            "{id} {} {}",
            self.context.settings.pid, self.now.wall
        ));
        let Some(task) = self.journal.share_task(id) else {
            return;
        };
        let Some(review) = &mut task.review else {
            return;
        };
        review.decided_at = Some(self.now.wall);
        review.decisions += 1;
        task.chores.edit = review.question.is_some();
        let Decision::Release(text) = decision else {
            return self.end(id, Ending::Closed(End::KeptPrivate));
        };
        let dedupe_key = format!("{}.{}#0", review.id, hex::encode(&nonce[..16]));
        task.release(dedupe_key, self.now.wall);
        self.journal
            .texts
            .extend(text.map(|text| (id.clone(), text)));
    }

    /// Acts on a request that `outbox` has left for a task. False if a later scan must find it again.
    pub fn handle_shell_request(
        &mut self,
        id: &LocalId,
        task: Option<Task>,
        request: Option<ShellRequest>,
    ) -> bool {
        // Decided now, the review could be over before its question has an event to edit.
        if let Some(Progress::QuestionOut(_)) = self.state.under_way.get(id) {
            return false;
        }
        self.journal.backlog.add(Step::ClearRequest(id.clone()));
        if let Some((mut task, request)) = task.zip(request)
            && request.applies_to(&task)
        {
            let unreviewed = || Box::new(Review::new(ReviewId::of(id), "withheld".to_owned()));
            task.review.get_or_insert_with(unreviewed);
            self.journal.tasks.insert(task);
            self.decide(id, request.decision);
        }
        true
    }
}
