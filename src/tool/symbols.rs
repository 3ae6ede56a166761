//! `--symbols`: names the frames of a stripped program, from its unstripped file.

use std::path::Path;

use super::bad_input::BadInput;
use crate::Snapshot;
use crate::snapshot::{SharedFrame, StackFrame};
use crate::sorting::distinct;
use crate::symbols::Symbols;

pub(super) fn apply(file: &Path, snapshot: &mut Snapshot) -> Result<(), BadInput> {
    let refuse = |why: String| BadInput::in_file(file, why);
    let symbols = Symbols::load(file).map_err(|error| match error.is::<std::io::Error>() {
        true => refuse(error.to_string()),
        false => refuse(format!("not an executable, a library or a file of symbols: {error}")),
    })?;
    if symbols.is_stripped() {
        return Err(refuse(
            "it has no symbols; give the file as it was before it was stripped".into(),
        ));
    }
    if symbols.build_id.is_empty() {
        let why = "it has no build id, so nothing shows that it is the program that ran; link with \
                   -C link-arg=-Wl,--build-id";
        return Err(refuse(why.into()));
    }
    let frames = &mut snapshot.stacks.frames;
    if !frames.is_empty() && frames.iter().all(|it| it.0.build_id != symbols.build_id) {
        let modules = frames.iter().map(|SharedFrame(it)| {
            format!(
                "{} ({})",
                it.module,
                if it.build_id.is_empty() { "none" } else { &it.build_id }
            )
        });
        let modules = super::show::plain(&crate::number::listed(&distinct(modules), 4));
        return Err(refuse(format!(
            "its build id is {}, and the stacks are of {modules}",
            symbols.build_id
        )));
    }
    for SharedFrame(frame) in frames.iter_mut().filter(|it| it.0.build_id == symbols.build_id) {
        *frame = StackFrame { functions: symbols.functions_at(frame.offset), ..(**frame).clone() }
            .into();
    }
    snapshot.stacks.main_crates.extend(symbols.main_crates);
    snapshot.link_frames();
    Ok(())
}
