//! The plan that `kplan graph` draws, also where there is no cloud or state.

use crate::lang::{Code, Diagnostic};
use crate::plan::Plan;
use crate::plan::offline::Side;
use crate::stack::pins::effective;
use crate::stack::planning::PlanMode;
use crate::stack::{PlanRequest, Result, Stack};
use crate::state::State;

impl Stack {
    /// A plan with every instance of the config and no change. It needs no state, credentials or values.
    pub fn outline(&self) -> Result<Box<Plan>> {
        let mut side = Side { config: self.config_for(&State::default())?, pins: self.read_lock()?.pins };
        side.assume_variables();
        Ok(side.as_applied()?.into_plan())
    }

    /// The plan if something is applied and one can be made, and otherwise the outline. It writes no pin.
    pub async fn preview(&self) -> Result<Box<Plan>> {
        let planned = async {
            let (state, mut lock) = (self.read_state()?, self.read_lock()?);
            if state.objects.is_empty() {
                return Ok(None);
            }
            let pins = effective(&lock, &state);
            let request = PlanRequest::default();
            let planned = self.plan_unchecked(state, &mut lock, pins, &request, PlanMode::Full).await;
            planned.map(|planned| Some(planned.plan))
        };
        let errors = match planned.await {
            Ok(plan) => return plan.map_or_else(|| self.outline(), Ok),
            Err(errors) => errors,
        };
        let outline = self.outline()?;
        let warning = Code::Provider.warning("no plan could be made, so the picture shows no changes");
        let detail = errors.errors().next().map(|cause| cause.headline.clone());
        self.warn(Diagnostic { detail, ..warning }.hint("`kplan plan` tells more."));
        Ok(outline)
    }
}
