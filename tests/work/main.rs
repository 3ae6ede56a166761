//! Declared work: what is recorded, and what the analyses and the reports make of it.

mod advice_follows_the_figures;
mod bad_work_is_named_once;
mod caps_keep_totals_exact;
mod crossover_is_found;
mod every_way_in_agrees;
#[cfg(feature = "html")]
mod html_has_the_plots;
mod no_figure_is_infinite;
mod peak_is_parsed;
mod rates_are_work_over_time;
mod reports_have_the_sections;
mod rig;
mod severity_has_sharp_limits;
mod snapshots_keep_work;
mod threshold_learns;
