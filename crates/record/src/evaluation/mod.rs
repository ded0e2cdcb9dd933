//! An evaluation's results, and the tables made of them.

mod paired;
mod results;
mod tables;
mod tally;

pub use paired::{Paired, paired};
pub use results::{Contender, Cost, Plan, RESULTS_FILE, Results, Slot, Task, Trial, VERSION};
pub use tables::{findings, markdown_table, summary_csv, trials_csv};
pub use tally::{Level, Row, Tally, rows, wilson};
