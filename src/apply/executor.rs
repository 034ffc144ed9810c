//! The loop. Each turn makes one commit, which holds the results that have come in and the intents
//! of the operations that those let start. Only then do they start.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::sync::{mpsc, oneshot};

use super::call::{Limit, Line, Note, Outcome};
use super::prepare::prepare;
use super::schedule::Schedule;
use super::settle::{Books, Job};
use super::timings::Stopwatch;
use super::{ConnectionMap, Controls, Event, Report, Verb};
use crate::graph::Phase;
use crate::lang::{Diagnostic, Diagnostics};
use crate::plan::{Counts, Plan};
use crate::providers::{Attributes, Inventory, Marker, Operation, Secrets};
use crate::state::{Pin, Store, random_id};

type Running<'a> = LocalBoxFuture<'a, (usize, Outcome)>;

struct Executor<'a> {
    plan: &'a Plan,
    pins: &'a BTreeMap<String, Pin>,
    connections: &'a ConnectionMap,
    inventory: &'a Inventory,
    store: &'a mut Store,
    controls: Controls,
    schedule: Schedule<'a>,
    books: Books<'a>,
    stopwatch: Stopwatch,
    jobs: HashMap<usize, Job>,
    /// The jobs that do more than wait for something to become ready. Only these take up room.
    working: usize,
    notes: mpsc::UnboundedSender<Note>,
    /// Those who wait for the next commit.
    unconfirmed: Vec<oneshot::Sender<()>>,
    failed: Vec<bool>,
    faults: Diagnostics,
    stopping: bool,
    unwritable: bool,
}

/// Goes on after a failure with all that does not depend on it. `pins` are for the data sources
/// that are read on the way.
pub async fn apply(
    plan: &Plan,
    pins: &BTreeMap<String, Pin>,
    connections: &ConnectionMap,
    inventory: &Inventory,
    store: &mut Store,
    controls: Controls,
) -> Report {
    let (notes, noted) = mpsc::unbounded_channel();
    let mut books = Books::new(plan);
    books.pending = store.state().mutations_to(&plan.baseline);
    let mut executor = Executor {
        plan,
        pins,
        connections,
        inventory,
        store,
        controls,
        schedule: Schedule::new(&plan.order.steps),
        books,
        stopwatch: Stopwatch::new(plan.order.steps.len()),
        jobs: HashMap::new(),
        working: 0,
        notes,
        unconfirmed: Vec::new(),
        failed: vec![false; plan.changes.len()],
        faults: Diagnostics::default(),
        stopping: false,
        unwritable: false,
    };
    executor.run(noted).await;
    executor.report()
}

impl<'a> Executor<'a> {
    async fn run(&mut self, mut noted: mpsc::UnboundedReceiver<Note>) {
        self.tell(Event::Begun(self.plan.order.steps.iter().filter(|step| !step.barrier).count()));
        let mut running = FuturesUnordered::new();
        let mut stop = self.controls.stop.clone();
        loop {
            if *stop.borrow() {
                self.stop();
            }
            let starting = self.prepare_ready();
            match self.commit() {
                true => running.extend(starting.into_iter().map(|(step, call)| {
                    self.stopwatch.start(step, self.jobs[&step].verb);
                    call
                })),
                false => starting.into_iter().for_each(|(step, _)| drop(self.take_job(step))),
            }
            // What has failed may be what the rest is waiting for. The next apply waits again.
            if running.is_empty() || (self.working == 0 && (self.stopping || self.faults.has_errors())) {
                return;
            }
            tokio::select! {
                Some((step, outcome)) = running.next() => self.settle(step, outcome),
                Some(note) = noted.recv() => self.note(note),
                Ok(_) = stop.wait_for(|&stop| stop), if !self.stopping => {}
            }
            while let Some(Some((step, outcome))) = running.next().now_or_never() {
                self.settle(step, outcome);
            }
            while let Ok(note) = noted.try_recv() {
                self.note(note);
            }
        }
    }

    fn tell(&self, event: Event) {
        // An apply goes on whether or not anyone listens.
        let _ = self.controls.events.send(event);
    }

    fn stop(&mut self) {
        if !std::mem::replace(&mut self.stopping, true) {
            self.tell(Event::Stopping);
        }
    }

    fn prepare_ready(&mut self) -> Vec<(usize, Running<'a>)> {
        let mut starting = Vec::new();
        while !self.stopping
            && self.working < self.controls.parallelism
            && let Some(step) = self.schedule.next()
        {
            match self.launch(step) {
                Ok(running) => starting.push((step, running)),
                Err(faults) => {
                    self.failed[self.plan.order.steps[step].item] = true;
                    self.faults.append(faults);
                }
            }
        }
        starting
    }

    /// The future does nothing until it is polled.
    fn launch(&mut self, step: usize) -> Result<Running<'a>, Diagnostics> {
        let (plan, position) = (self.plan, self.plan.order.steps[step].item);
        let change = &plan.changes[position];
        let connection = self.connections.get(&change.provider);
        let connection =
            connection.ok_or_else(|| Diagnostic::error(format!("{} is not connected", change.provider)))?;
        let (call, planned) =
            prepare(plan, self.pins, &plan.order.steps[step], &self.books, self.connections)?;
        Secrets::keep_from_log([planned.clone()]);
        let verb = call.verb();
        let limit = Limit::of(change, verb);
        let line = Arc::new(Line {
            step,
            secrets: Secrets::of(change.before.iter().chain([&planned])),
            events: self.controls.events.clone(),
            notes: self.notes.clone(),
            latest: Default::default(),
        });
        let marker =
            Marker { stack_id: plan.baseline.stack_id.clone().unwrap_or_default(), token: random_id() };
        let intent = (verb == Verb::Create && !change.schema.state_only).then(|| marker.token.clone());
        let job = Job { change: position, verb, planned, intent };
        self.books.intend(&job, Attributes::new());
        self.jobs.insert(step, job);
        self.working += usize::from(!verb.only_waits());
        let operation =
            Operation { marker, destroying: plan.destroy && !plan.partial, reporter: line.clone() };
        Ok(Box::pin(async move {
            let _ = line.events.send(Event::Started { step, key: change.key.clone(), verb });
            (step, call.run(connection, &change.address().kind, &operation, &line, limit).await)
        }))
    }

    /// After a failure nothing more starts, and each later turn tries again to write what is known.
    fn commit(&mut self) -> bool {
        let waiting = std::mem::take(&mut self.unconfirmed);
        match self.store.commit(self.books.pending.clone()) {
            Ok(()) => {
                self.inventory.follow(&std::mem::take(&mut self.books.pending));
                waiting.into_iter().for_each(|stored| _ = stored.send(()));
                true
            }
            Err(error) => {
                if !std::mem::replace(&mut self.unwritable, true) {
                    self.faults.append(error);
                }
                self.stop();
                false
            }
        }
    }

    fn note(&mut self, note: Note) {
        if let Some(job) = self.jobs.get(&note.step) {
            self.books.intend(job, note.notes);
            self.unconfirmed.push(note.stored);
        }
    }

    fn take_job(&mut self, step: usize) -> Option<Job> {
        self.jobs.remove(&step).inspect(|job| self.working -= usize::from(!job.verb.only_waits()))
    }

    fn settle(&mut self, step: usize, outcome: Outcome) {
        let Some(job) = self.take_job(step) else { return };
        self.stopwatch.stop(step);
        match self.books.settle(&job, outcome) {
            Ok(id) => {
                self.schedule.succeed(step);
                self.tell(Event::Succeeded { step, id });
            }
            Err(fault) => {
                let reason =
                    fault.detail.as_ref().filter(|detail| !detail.contains('\n')).unwrap_or(&fault.headline);
                self.tell(Event::Failed { step, reason: reason.clone() });
                self.failed[job.change] = true;
                self.faults.push(fault);
            }
        }
    }

    fn report(mut self) -> Report {
        let changes = &self.plan.changes;
        let (mut finished, mut usable) = (vec![true; changes.len()], vec![true; changes.len()]);
        for (at, step) in self.plan.order.steps.iter().enumerate().filter(|(_, step)| !step.barrier) {
            finished[step.item] &= self.schedule.has_succeeded(at);
            usable[step.item] &= self.schedule.has_succeeded(at)
                || matches!(step.phase, Phase::Await | Phase::Check | Phase::Withdraw)
                || (step.phase == Phase::Delete && changes[step.item].create_first);
        }
        let faults = self.books.write_outputs(&usable);
        self.faults.append(faults);
        self.commit();
        let failed = self.failed.iter().filter(|&&failed| failed).count();
        let unfinished = finished.iter().filter(|&&done| !done);
        Report {
            counts: Counts::of(
                changes.iter().zip(&finished).filter(|(_, done)| **done).map(|(change, _)| change),
            ),
            failed,
            left: unfinished.count().saturating_sub(failed),
            faults: self.faults,
            pins: self.books.pins,
            critical_path: self.stopwatch.critical_path(self.plan),
        }
    }
}
