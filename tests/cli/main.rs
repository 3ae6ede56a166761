//! The `tracing-latency` binary, used as a user would use it.

mod bad_input_is_refused;
mod diff_gates;
mod diff_page_has_both_curves;
mod merge_is_lossless;
mod names_stay_text;
mod output_is_whole;
mod report_selects;
mod stage;
