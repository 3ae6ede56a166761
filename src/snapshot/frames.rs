//! Keeps a snapshot's table of frames in step with the samples that use them.

use std::collections::BTreeMap;

use super::Snapshot;
use super::stacks::{
    MAX_FRAMES, MAX_FUNCTIONS, MAX_NAME_BYTES, MAX_ONGOING, Sampled, SharedFrame, find,
};
use crate::sorting::Sorting;

impl Snapshot {
    fn frames_in_use(&mut self) -> impl Iterator<Item = &mut SharedFrame> {
        let examples = self.paths.iter_mut().flat_map(|path| &mut path.examples);
        let samples = examples.flat_map(|it| &mut it.stacks).chain(&mut self.stacks.ongoing);
        samples.flat_map(|it| &mut it.stack)
    }

    /// A frame takes a few bytes to name and much more to read, so a file must not name more than we write.
    pub(super) fn check_stacks(&self) -> Result<(), &'static str> {
        let examples = self.paths.iter().flat_map(|path| &path.examples);
        let mut lists = examples.map(|it| &it.stacks).chain([&self.stacks.ongoing]);
        let is_too_deep = |it: &Sampled| it.stack.len() > MAX_FRAMES;
        let is_too_large = |SharedFrame(it): &SharedFrame| {
            let texts = it.functions.iter().flat_map(|it| [&it.name, &it.site, &it.twin]);
            it.functions.len() > MAX_FUNCTIONS
                || texts.chain([&it.module]).any(|text| text.len() > 4 * MAX_NAME_BYTES)
        };
        match lists.any(|it| it.len() > MAX_ONGOING || it.iter().any(is_too_deep))
            || self.stacks.frames.iter().any(is_too_large)
        {
            true => Err("there are too many stacks, or one is too deep or has too long a name"),
            false => Ok(()),
        }
    }

    /// Fills the table with the frames that its samples have.
    pub(crate) fn list_frames(&mut self) {
        let mut by_id = BTreeMap::new();
        for frame in self.frames_in_use() {
            by_id.entry(frame.0.id).or_insert_with(|| frame.clone());
        }
        self.stacks.frames = by_id.into_values().collect();
    }

    /// Gives each sample the table's frames. False if one of them is not in the table.
    pub(crate) fn link_frames(&mut self) -> bool {
        let mut table = std::mem::take(&mut self.stacks.frames);
        table.order_by_key(|it| it.0.id);
        let link = |frame: &mut SharedFrame| find(&table, frame).map(|it| *frame = it.clone());
        let is_whole = self.frames_in_use().try_for_each(link).is_some();
        self.stacks.frames = table;
        is_whole
    }
}
