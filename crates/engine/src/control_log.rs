//! The log line of each change to a control.

use pointsman_protocol::Control;
use pointsman_registry::ControlChange;

pub(crate) fn log(change: &ControlChange) {
    match change {
        ControlChange::Set(control, replaced) => {
            line("set a control", control, Some(control), replaced.as_ref())
        }
        ControlChange::Unset(control) => line("unset a control", control, None, Some(control)),
        ControlChange::Lapsed(control) => line("a control lapsed", control, None, Some(control)),
    }
}

fn line(message: &str, subject: &Control, new: Option<&Control>, old: Option<&Control>) {
    tracing::info!(
        key = subject.key.as_ref().map(debug),
        arm = subject.arm.as_ref().map(debug),
        field = subject.field.as_str(),
        value = new.map(|control| display(control.value)),
        lapses_at_ms = new.and_then(|control| control.lapses_at_ms),
        replaced = old.map(|control| display(control.value)),
        replaced_lapses_at_ms = old.and_then(|control| control.lapses_at_ms),
        "{message}"
    );
}
