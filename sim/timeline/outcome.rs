//! What a step has come to, which a story tells unless it is what the step says.

use std::fmt;

use klamm_protocol::{ErrorCode, NodeId};

use super::remark;

#[must_use]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// It does nothing, for this reason.
    Idle(&'static str),
    Refused(ErrorCode),
    Unanswered,
}

impl Outcome {
    pub fn answered(code: ErrorCode) -> Self {
        match code {
            ErrorCode::NONE => Self::Done,
            // The node has had no answer from the controller.
            ErrorCode::REQUEST_TIMED_OUT => Self::Unanswered,
            _ => Self::Refused(code),
        }
    }

    pub fn tell(self, node: Option<NodeId>, step: impl fmt::Display) {
        self.words(step).into_iter().for_each(|words| remark(node, words));
    }

    pub(super) fn words(self, step: impl fmt::Display) -> Option<String> {
        match self {
            Self::Done => None,
            Self::Idle(why) => Some(format!("\"{step}\" does nothing, as {why}")),
            Self::Refused(code) => Some(format!("\"{step}\" is refused with {code}")),
            Self::Unanswered => Some(format!("\"{step}\" gets no answer, and may have no effect")),
        }
    }
}
