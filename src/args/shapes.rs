//! The arguments that shape a local model's drafts as another device would.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tendon_policy::shapes::Shapes;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Costs {
    /// An estimate for a 4-bit 7B model on an AGX Orin
    Orin,
}

#[derive(clap::Args)]
pub struct ShapeArgs {
    /// Choose drafts by this device's costs, and not by this machine's
    #[arg(long, value_enum, value_name = "DEVICE")]
    costs: Option<Costs>,
    /// With --costs, pad every pass to this many tokens
    #[arg(long, value_name = "N", requires = "costs", value_parser = PossibleValuesParser::new(["8", "16", "24", "32", "48"]).try_map(|width| width.parse::<usize>()))]
    width: Option<usize>,
}

impl ShapeArgs {
    pub fn shapes(&self) -> Option<Shapes> {
        let shapes = self.costs.map(|Costs::Orin| Shapes::orin())?;
        let fixed = shapes.each_fixed().find(|fixed| fixed.fixed_width() == self.width);
        fixed.or(Some(shapes))
    }
}
