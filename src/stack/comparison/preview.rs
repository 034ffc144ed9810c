//! A plan to draw, also where there is no cloud or state.

use crate::lang::{Code, Diagnostic};
use crate::plan::Plan;
use crate::plan::offline::Side;
use crate::stack::pins::in_force;
use crate::stack::planning::Depth;
use crate::stack::{PlanRequest, Result, Stack};
use crate::state::State;

impl Stack {
    /// Every instance of the config and no change, with no state, credentials or values needed.
    pub fn outline(&self) -> Result<Box<Plan>> {
        let loaded = self.load_for(&State::default())?;
        self.check_declarations(&loaded)?;
        let mut side = Side { config: loaded.config, pins: self.read_lock()?.pins };
        side.assume_variables();
        Ok(side.as_applied()?.into_plan())
    }

    /// The plan, if something has been applied and one can be made, and otherwise the outline.
    /// It writes no pin.
    pub async fn preview(&self) -> Result<Box<Plan>> {
        let planned = async {
            let (state, mut lock) = (self.read_state()?, self.read_lock()?);
            if state.objects.is_empty() {
                return Ok(None);
            }
            let held = in_force(&lock, &state);
            let request = PlanRequest { options: Default::default(), refresh: true, locked: false };
            Result::Ok(Some(self.draft(state, &mut lock, held, &request, Depth::Full).await?.plan))
        };
        let faults = match planned.await {
            Ok(plan) => return plan.map_or_else(|| self.outline(), Ok),
            Err(faults) => faults,
        };
        let outline = self.outline()?;
        let warning = Code::Provider.warning("no plan could be made, so the picture shows no changes");
        let detail = faults.errors().next().map(|cause| cause.headline.clone());
        self.warn(Diagnostic { detail, ..warning }.hint("`kplan plan` tells more."));
        Ok(outline)
    }
}
