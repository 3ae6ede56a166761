//! Takes the values of a field out of the kept calls, once `FIELDS` no longer asks for it.

use std::sync::Arc;

use super::closed::value_bytes;
use super::evidence::{Entry, Kept};
use crate::config::values::ALL_FIELDS;
use crate::snapshot::Values;

impl Entry {
    /// Leaves a described call the values of these fields only. Gives how many bytes that frees.
    pub(super) fn keep_only_values(&mut self, fields: &[String]) -> usize {
        let freed = self.kept.keep_only_values(fields).min(self.bytes);
        self.bytes -= freed;
        freed
    }
}

impl Kept {
    /// A call that is not yet described shows in no report, and comes here when it is.
    pub(super) fn keep_only_values(&mut self, fields: &[String]) -> usize {
        let is_wanted = |field: &String| fields.iter().any(|it| it == field || it == ALL_FIELDS);
        let has_others = |values: &Values| !values.keys().all(is_wanted);
        let thin = |values: &mut Values| {
            let before = value_bytes(values);
            *values = std::mem::take(values).into_iter().filter(|it| is_wanted(&it.0)).collect();
            before - value_bytes(values)
        };
        match self {
            Self::Example(example) if has_others(&example.fields) => {
                thin(&mut Arc::make_mut(example).fields)
            }
            Self::Slowest { timeline, .. }
                if timeline.steps.iter().any(|it| has_others(&it.fields)) =>
            {
                Arc::make_mut(timeline).steps.iter_mut().map(|step| thin(&mut step.fields)).sum()
            }
            _ => 0,
        }
    }
}
