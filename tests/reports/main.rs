//! What becomes of a snapshot: the call tree, and every report format.

mod cancelled_calls_are_shown;
mod coverage_is_stated;
mod empty_reports_say_why;
mod findings_are_shown;
mod formats_are_exact;
mod hlog_reads_back;
#[cfg(feature = "html")]
mod html_is_whole;
#[cfg(feature = "html")]
mod html_stays_readable;
mod huge_counts_do_not_overflow;
mod json_is_checked;
mod kept_spans_are_named;
mod late_closes_are_named;
mod names_stay_text;
mod own_labels_stay_apart;
mod polled;
mod scene;
mod shop;
mod short_times_are_marked;
mod table_fits;
mod trace_nests;
mod tree_has_every_path;
mod unified_runtime_matches;
mod version_1_opens;
mod version_2_opens;
mod version_3_opens;
mod waits_for_a_worker_are_shown;
