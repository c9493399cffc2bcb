//! What a step has come to, which a story tells unless it is what the step says.

use std::fmt;

use klamm_protocol::ErrorCode;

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

    pub fn tell(self, step: impl fmt::Display) {
        match self {
            Self::Done => {}
            Self::Idle(why) => remark(None, format_args!("\"{step}\" does nothing, as {why}")),
            Self::Refused(code) => remark(None, format_args!("\"{step}\" is refused with {code}")),
            Self::Unanswered => {
                remark(None, format_args!("\"{step}\" gets no answer, and may have no effect"))
            }
        }
    }
}
