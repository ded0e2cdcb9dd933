//! An evaluation's results, and the tables made of them.

mod results;
mod tables;
mod tally;

pub use results::{Contender, Plan, RESULTS_FILE, Results, Slot, Task, Trial, VERSION};
pub use tables::{markdown_table, summary_csv, trials_csv};
pub use tally::{Level, Row, Tally, rows, wilson};
