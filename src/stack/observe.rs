//! Asks providers what the planner needs: refreshes, unfinished creates, look-ups, imports and checks.

pub(super) mod ahead;
pub(super) mod leftovers;

use std::borrow::Cow;
use std::collections::BTreeMap;

use futures::future::{join_all, try_join_all};

use super::connections::provider_error;
use super::{Connections, Result};
use crate::lang::{Diagnostic, Diagnostics, Value};
use crate::plan::{Observations, PinUse, Plan, Question, Subject, schema_of, value_of};
use crate::providers::{Answer, Connection, Error, Finding, Marker, Observed, Secrets, catalog};
use crate::state::{ObjectKey, Record, State};

/// Failures with one cause, such as a service that is down, are one error.
#[derive(Default)]
struct Failures(BTreeMap<String, (Diagnostic, usize)>);

impl Failures {
    fn add(&mut self, verb: &str, key: &ObjectKey, record: &Record, error: &Error) {
        let diagnostic = provider_error(format!("cannot {verb} {key}"), &key.address, record, error);
        self.0.entry(error.message.clone()).or_insert((diagnostic, 0)).1 += 1;
    }

    fn into_result(self) -> Result<()> {
        let summarise = |(mut error, count): (Diagnostic, usize)| {
            error.trace.extend((count > 1).then(|| format!("and likewise for {} more", count - 1)));
            error
        };
        Diagnostics(self.0.into_values().map(summarise).collect()).or(())
    }
}

/// Looks for the objects of the intents and, `with_refresh`, reads those of the records.
pub(super) async fn stored(
    connections: &Connections,
    state: &State,
    with_refresh: bool,
) -> Result<Observations> {
    let recovered = recover(connections, state).await?;
    let mut observations = Observations { recovered, ..Observations::default() };
    if with_refresh {
        refresh(connections, state, &mut observations).await?;
    }
    Ok(observations)
}

/// What a refresh reads.
struct Target<'a> {
    key: ObjectKey,
    record: Cow<'a, Record>,
    /// For what an unfinished create has made.
    token: Option<&'a String>,
}

/// Notes what each stored object is like now, for those that have changed, are gone, or have notes. A node that
/// has been recovered is read too, since it may need a repair.
async fn refresh(connections: &Connections, state: &State, observations: &mut Observations) -> Result<()> {
    let mut by_provider: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for (key, record) in &state.objects {
        if !schema_of(catalog(), &key.address)?.state_only {
            let target = Target { key: key.clone(), record: Cow::Borrowed(record), token: None };
            by_provider.entry(&record.provider).or_default().push(target);
        }
    }
    for (token, intent) in &state.intents {
        if let Some(Some(found)) = observations.recovered.get(token)
            && schema_of(catalog(), &intent.address)?.is_node()
        {
            let record = Cow::Owned(Record { object: found.object.clone(), ..intent.record.clone() });
            let target = Target { key: intent.address.clone().into(), record, token: Some(token) };
            by_provider.entry(&intent.record.provider).or_default().push(target);
        }
    }
    let results = try_join_all(by_provider.iter().map(|(provider, targets)| async move {
        let objects: Vec<_> =
            targets.iter().map(|one| (&*one.key.address.kind, &one.record.object)).collect();
        Result::<_>::Ok(connections.get(provider)?.refresh(&objects).await)
    }));
    let (results, mut failures) = (results.await?, Failures::default());
    for (Target { key, record, token }, result) in
        by_provider.into_values().flatten().zip(results.into_iter().flatten())
    {
        match (result, token) {
            (Ok(seen), Some(token)) => drop(observations.recovered.insert(token.clone(), seen)),
            (Ok(Some(seen)), None)
                if seen.object == record.object && seen.broken.is_none() && seen.notes.is_empty() => {}
            (Ok(seen), None) => drop(observations.refreshed.insert(key, seen)),
            (Err(error), _) => failures.add("read", &key, &record, &error),
        }
    }
    failures.into_result()
}

/// For each intent, by token, the object that its create has made, if any.
pub(super) async fn recover(
    connections: &Connections,
    state: &State,
) -> Result<BTreeMap<String, Option<Observed>>> {
    let results = try_join_all(state.intents.iter().map(|(token, intent)| async move {
        let marker = Marker { stack_id: state.stack_id.clone().unwrap_or_default(), token: token.clone() };
        let connection = connections.get(&intent.record.provider)?;
        let recover = async {
            connection.lifecycle(&intent.address.kind)?.recover(&marker, &intent.record.object).await
        };
        Result::<_>::Ok(recover.await)
    }));
    let (mut found, mut failures) = (BTreeMap::new(), Failures::default());
    for ((token, intent), result) in state.intents.iter().zip(results.await?) {
        match result {
            Ok(seen) => drop(found.insert(token.clone(), seen)),
            Err(error) => {
                let key = intent.address.clone().into();
                failures.add("look for the unfinished", &key, &intent.record, &error);
            }
        }
    }
    failures.into_result().map(|()| found)
}

/// The value of each record and intent, with its sensitivity.
pub(super) fn stored_values(state: &State) -> impl Iterator<Item = Value> {
    let objects = state.objects.iter().map(|(key, record)| (&key.address, &**record));
    let records = objects.chain(state.intents.values().map(|intent| (&intent.address, &intent.record)));
    records.filter_map(|(address, record)| Some(value_of(schema_of(catalog(), address).ok()?, record)))
}

/// Answers the planner's questions. A failure is recorded as an answer too, since the planner knows where in
/// the source to report it.
pub(super) async fn answer(
    connections: &Connections,
    questions: &[Question],
    state: &State,
    observations: &mut Observations,
) -> Result<()> {
    let observations = &std::cell::RefCell::new(observations);
    // An error may list the stack's other objects, so all secrets in state are hidden.
    let without_secrets = |error: Error| {
        let secrets = Secrets::of(&Vec::from_iter(stored_values(state)));
        let hint = error.hint.map(|hint| secrets.hide(&hint));
        Error { message: secrets.hide(&error.message), hint, ..error }
    };
    let ask = async |question: &Question| {
        let Question { address, provider, config, marked, about } = question;
        Secrets::keep_from_log([marked.clone()]);
        let connection = connections.get(provider)?;
        match about {
            Subject::LookUp(used) => {
                let answer = match connections.answers_ahead.get(address) {
                    Some((asked, answer)) if asked == question => answer.clone(),
                    _ => look_up(connection, question, used).await,
                };
                observations.borrow_mut().answers.insert(address.clone(), answer.map_err(without_secrets));
            }
            Subject::Import(id) => {
                let found = async { connection.importer(&address.kind)?.import(id, config).await }.await;
                observations.borrow_mut().imports.insert(address.clone(), found);
            }
        }
        Result::<_>::Ok(())
    };
    try_join_all(questions.iter().map(ask)).await.map(drop)
}

async fn look_up(connection: &Connection, question: &Question, used: &PinUse) -> Result<Answer, Error> {
    connection.data_source(&question.address.kind)?.look_up(&question.config, used.pinning()).await
}

/// What providers find wrong with a plan.
pub(super) async fn check(connections: &Connections, plan: &Plan) -> Diagnostics {
    Secrets::keep_from_log(plan.changes.iter().filter_map(|change| change.after.clone()));
    let peers = plan.peers(catalog());
    let connected =
        peers.iter().filter_map(|(provider, peers)| Some((connections.get(provider).ok()?, peers)));
    let found = join_all(connected.map(|(connection, (positions, peers))| async move {
        let diagnose = |finding: Finding| match finding.peer.and_then(|peer| positions.get(peer)) {
            Some(&change) => plan.diagnose(change, finding.severity, finding.problem),
            None => Diagnostic { severity: finding.severity, ..finding.problem.into() },
        };
        connection.session.check(peers).await.into_iter().map(diagnose).collect::<Vec<_>>()
    }));
    Diagnostics(found.await.concat())
}
