//! Look-ups that a plan asks before it has its state. They also have each service check the token just once,
//! where all the lists of a refresh would do so side by side.

use std::collections::BTreeMap;

use futures::future::try_join_all;

use crate::graph::Address;
use crate::plan::{self, Config, Inputs, Observations, Outcome, Question, Subject};
use crate::providers::{Answer, Error, Secrets};
use crate::stack::{PlanRequest, Result, Stack};
use crate::state::State;

/// An answer serves only if the plan comes to ask the very same question.
pub type Answers = BTreeMap<Address, (Question, Result<Answer, Error>)>;

impl Stack {
    /// It fails only for a login, which must not be tried twice. The plan itself reports what is wrong with the config.
    pub(in crate::stack) async fn look_up_ahead(&self, config: &Config, request: &PlanRequest) -> Result<()> {
        let Ok(lock) = self.read_lock() else { return Ok(()) };
        let (config, pins, options) = (config.clone(), lock.pins.clone(), request.options.clone());
        let inputs =
            Inputs { config, state: State::default(), pins, observations: Observations::default(), options };
        if inputs.config.missing_variables().has_errors() || inputs.config.check().has_errors() {
            return Ok(());
        }
        let Ok(Outcome::Questions(questions)) = plan::plan(&inputs) else { return Ok(()) };
        let look_ups = Vec::from_iter(questions.iter().filter_map(|question| match &question.about {
            Subject::LookUp(used) => Some((question, used)),
            Subject::Import(_) => None,
        }));
        let stack_id = lock.id.clone().unwrap_or_default();
        let mut connections = self.connections(&inputs.config, &inputs.state, &lock, &stack_id).await?;
        connections.open(look_ups.iter().map(|(question, _)| question.provider.as_str())).await?;
        let ask = async |(question, used): (&Question, _)| {
            Secrets::keep_from_log([question.marked.clone()]);
            let answer = super::look_up(connections.get(&question.provider)?, question, used).await;
            Result::<_>::Ok((question.address.clone(), (question.clone(), answer)))
        };
        self.answers_ahead.replace(try_join_all(look_ups.into_iter().map(ask)).await?.into_iter().collect());
        Ok(())
    }
}
