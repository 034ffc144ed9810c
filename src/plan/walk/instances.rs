//! Evaluates one instance of a resource or data source and hands it to the visitor. Also evaluates the
//! root's `provider`, `state` and `import` blocks.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::repetition::{Repeated, for_each_keys, key_of};
use super::scope::{ExprScope, all};
use super::{Frame, Purpose, Walk, unfit};
use crate::config::{Arguments, Import, Resource, segments};
use crate::graph::rollout::{Amount, Limits};
use crate::graph::{Address, InstanceKey, Mode, Selector};
use crate::lang::ast::{Expr, Name};
use crate::lang::{
    Allowance, Code, Diagnostic, Diagnostics, Files, Key, Marks, Origin, Path, Reference, Resolved, Scope,
    Severity, SharedSet, Span, Type, Value, convert, did_you_mean, duration, evaluate,
};
use crate::plan::conform::{Conformed, SetOrders, conform};
use crate::providers::{Problem, Schema};

pub struct Instance {
    pub address: Address,
    pub resource: Arc<Resource>,
    /// The provider configuration, by its name in the root module.
    pub provider: String,
    pub(super) frame: Rc<Frame>,
    set_orders: SetOrders,
}

/// An instance whose needs have all been visited.
pub struct Visit<'a> {
    pub instance: &'a Instance,
    /// The arguments as they were written.
    pub given: &'a Value,
    pub config: &'a Value,
    pub needs: &'a SharedSet<Origin>,
    pub settings: &'a Settings,
}

/// What `lifecycle`, `timeouts` and `rollout` come to for one instance.
#[derive(Default)]
pub struct Settings {
    pub create_before_destroy: Option<bool>,
    pub allow_replace: bool,
    /// For create, update and delete.
    pub timeouts: [Option<Duration>; 3],
    /// The origins of each entry of `replace_triggered_by`, and the attribute that it names.
    pub triggers: Vec<(Marks, Path)>,
    pub rollout: Option<Limits>,
}

impl Instance {
    pub(super) fn scope<'a>(&'a self, walk: &'a Walk<'a>) -> ExprScope<'a> {
        ExprScope::new(walk, &self.frame).of_instance(Repeated::Resource(&self.resource), &self.address.key)
    }

    /// Evaluates its arguments again.
    pub(super) fn config(&self, walk: &Walk<'_>) -> Result<Value, Diagnostics> {
        Ok(arguments(&self.scope(walk), &self.resource.arguments, self.resource.schema)?.value)
    }

    pub fn span(&self, path: &Path) -> &Span {
        self.resource.arguments.value_span(&self.set_orders.as_written(path))
    }

    /// Turns a provider's problem with this instance into a diagnostic at its source location.
    pub fn diagnose(&self, severity: Severity, problem: Problem) -> Diagnostic {
        let span = self.span(&problem.path).clone();
        let mut diagnostic = Diagnostic { severity, ..problem.at(&span) };
        if self.address.key != InstanceKey::None || !self.address.module.is_root() {
            diagnostic.trace.push(format!("for {}", self.address));
        }
        diagnostic
    }
}

pub(super) fn published(value: &Value, origin: Origin) -> Value {
    value.without_origins().exported().marked(&Marks::origin(origin))
}

impl Walk<'_> {
    pub(super) fn instantiate(
        &self,
        frame: &Rc<Frame>,
        resource: &Arc<Resource>,
        key: &InstanceKey,
    ) -> Result<Origin, Diagnostics> {
        let Resource { mode, kind, name, .. } = &**resource;
        let address = Address {
            module: frame.path.clone(),
            mode: *mode,
            kind: kind.clone(),
            name: name.clone(),
            key: key.clone(),
        };
        let block = Repeated::Resource(resource);
        let scope = ExprScope::new(self, frame).of_instance(block, key);
        // These go first, since they may guard the arguments.
        let preconditions =
            scope.require(&resource.lifecycle.preconditions, "precondition", || address.to_string())?;
        let mut errors = Diagnostics::default();
        let config = self.evaluation.allowance.keep_whole(
            &resource.header,
            || errors.keep(arguments(&scope, &resource.arguments, resource.schema)),
            |config| config.as_ref().map_or(0, |config| config.value.size()),
        )?;
        let settings = errors.keep(settings(&scope, resource));
        let provider = errors.keep(self.provider(frame, &resource.provider));
        let waits = errors.keep(all([
            scope.depends_on(&resource.depends_on),
            self.waits(frame),
            self.keys_marks(frame, block),
            Ok(preconditions.deep_marks().without_sensitivity()),
        ]));
        let (Some(config), Some(settings), Some(provider), Some(waits)) = (config, settings, provider, waits)
        else {
            return Err(if *key == InstanceKey::None {
                errors
            } else {
                errors.within(format!("for {address}"))
            });
        };
        let triggers = settings.triggers.iter().map(|(marks, _)| marks);
        let needs: Marks = waits.iter().chain(triggers).chain([&config.marks]).collect();
        let instance = Instance {
            address,
            resource: resource.clone(),
            provider,
            frame: frame.clone(),
            set_orders: config.set_orders,
        };
        let visit = Visit {
            instance: &instance,
            given: &config.given,
            config: &config.value,
            needs: needs.origins(),
            settings: &settings,
        };
        let value = (self.visitor)(&visit)?;
        let mut instances = self.evaluation.instances.borrow_mut();
        let origin = Origin(instances.len() as u32);
        let value = match self.evaluation.tracer {
            Some(_) => value.exported().marked(&Marks::origin(origin)),
            None => published(&value, origin),
        };
        instances.push((Rc::new(instance), value));
        Ok(origin)
    }

    /// Follows `providers = { … }` up to the root.
    fn provider(&self, frame: &Frame, name: &Name) -> Result<String, Diagnostics> {
        if let Some(caller) = &frame.caller {
            return self.provider(&caller.frame, caller.call.providers.get(&*name.text).unwrap_or(name));
        }
        let declared = &frame.module.providers;
        if name.text.contains('.') && !declared.contains_key(&*name.text) {
            let (provider, alias) = name.text.split_once('.').unwrap_or_default();
            let hint = did_you_mean(&name.text, declared.keys()).unwrap_or_else(|| {
                format!("Add `provider \"{provider}\" {{ alias = \"{alias}\" }}` to the root module.")
            });
            return Err(Code::UnknownName
                .error(format!("the provider `{}` is not declared", name.text))
                .at(&name.span)
                .hint(hint)
                .into());
        }
        Ok(name.text.to_string())
    }

    /// The settings of each `provider` block. Errors are kept in the evaluation.
    pub fn provider_settings(&self) -> BTreeMap<String, Value> {
        let blocks = self.evaluation.root.module.providers.iter();
        blocks
            .filter_map(|(name, block)| Some((name.clone(), self.early(block, "a provider's settings")?)))
            .collect()
    }

    /// The same for the `state` block.
    pub fn state_settings(&self) -> Option<Value> {
        self.early(self.evaluation.root.module.state.as_ref()?, "the `state` block")
    }

    /// The value of a block that is needed before any object can be read.
    fn early(&self, block: &crate::config::ProviderBlock, what: &str) -> Option<Value> {
        let root = &self.evaluation.root;
        let config = arguments(&ExprScope::new(self, root), &block.arguments, block.schema);
        let value = config.map_err(|errors| self.report(root, errors)).ok()?.value;
        if let Some((name, _)) =
            value.entries().iter().find(|(_, one)| !one.deep_marks().origins().is_empty())
        {
            let error = Code::InvalidDeclaration
                .error(format!("{what} cannot depend on a resource or data source"))
                .at(block.arguments.value_span(&Path::from(&**name)))
                .hint("Use variables and locals. They are needed before anything can be read.");
            self.report(root, error);
            return None;
        }
        Some(value)
    }

    /// The id for each address that an `import` block names. Errors are kept in the evaluation.
    pub fn imports(&self) -> BTreeMap<Address, (String, Span)> {
        let root = &self.evaluation.root;
        let mut found = BTreeMap::new();
        for import in &root.module.imports {
            let imported = self.imported_by(import).map_err(|errors| self.report(root, errors));
            for (address, id) in imported.unwrap_or_default() {
                if let Some((_, first)) = found.insert(address.clone(), (id, import.to.span.clone())) {
                    let error = Code::Duplicate.error(format!("{address} is imported twice"));
                    self.report(root, error.at(&import.to.span).at(&first));
                }
            }
        }
        found
    }

    fn imported_by(&self, import: &Import) -> Result<Vec<(Address, String)>, Diagnostics> {
        let scope = ExprScope::new(self, &self.evaluation.root);
        let Some(expr) = &import.for_each else {
            return Ok(self.import(import, &scope)?.into_iter().collect());
        };
        let collection = scope.evaluate(expr)?;
        let elements = match collection.as_items() {
            Some(items) if !collection.is_set() && !collection.marks.sensitive => {
                (0i64..).map(Value::from).zip(items.iter().cloned()).collect()
            }
            _ => match for_each_keys(&collection, expr)? {
                None if self.evaluation.purpose == Purpose::Plan => {
                    return Err(self.unknown_keys("for_each", &collection, expr).into());
                }
                None => vec![(Value::unknown(Type::Any), Value::unknown(Type::Any))],
                Some(_) if collection.is_set() => {
                    collection.children().map(|item| (item.clone(), item.clone())).collect()
                }
                Some(_) => collection
                    .entries()
                    .iter()
                    .map(|(key, value)| (Value::from(&**key), value.clone()))
                    .collect(),
            },
        };
        let each = |(key, value)| {
            self.import(import, &WithEach(scope, Value::object([("key", key), ("value", value)])))
        };
        Ok(all(elements.into_iter().map(each))?.into_iter().flatten().collect())
    }

    /// `None` while something in it is unknown and may be.
    fn import(&self, import: &Import, scope: &dyn Scope) -> Result<Option<(Address, String)>, Diagnostics> {
        let mut known = true;
        let mut steps = Vec::new();
        for segment in segments(&import.to).unwrap_or_default() {
            let index = segment.indexes.first().map(|index| evaluate(index, scope)).transpose()?;
            known &= index.as_ref().is_none_or(|index| !index.is_unknown() && !index.marks.sensitive);
            steps.push((segment.name.clone(), index.as_ref().and_then(key_of).unwrap_or_default()));
        }
        let root = &self.evaluation.root.module;
        let address = Selector::from_segments(&steps).and_then(|selector| selector.instance());
        let Some(address) =
            address.filter(|address| address.mode == Mode::Managed && root.resource(address).is_some())
        else {
            let hint = did_you_mean(import.to.span.text(), root.resources.keys());
            let error =
                Code::UnknownName.error("there is no such resource to import into").at(&import.to.span);
            return Err(error.hint(hint.unwrap_or("Write its `resource` block first.".into())).into());
        };
        let id = convert(&evaluate(&import.id, scope)?, &Type::String)
            .unwrap_or_else(|_| Value::null(Type::String));
        match id.as_str() {
            Some(text) if known && !text.is_empty() && !id.marks.sensitive => {
                Ok(Some((address, text.to_owned())))
            }
            _ if (id.is_unknown() || !known) && self.evaluation.purpose != Purpose::Plan => Ok(None),
            _ => {
                let headline = "an import needs an address and an id that are known and not sensitive";
                Err(unfit(Code::UnknownValue, headline, &import.id, &id).into())
            }
        }
    }

    /// Evaluates an expression as the root module would.
    pub fn expression(&self, expr: &Expr) -> Result<Value, Diagnostics> {
        ExprScope::new(self, &self.evaluation.root).evaluate(expr)
    }
}

/// A scope with a value for `each`, for an `import` block.
struct WithEach<'a>(ExprScope<'a>, Value);

impl Scope for WithEach<'_> {
    fn resolve(&self, reference: &Reference<'_>) -> Result<Resolved, Diagnostics> {
        match reference.steps.first().map(|step| &step.key) {
            Some(Key::Attribute(_)) if reference.root == "each" => {
                Ok(Resolved { value: self.1.clone(), steps_taken: 0 })
            }
            _ => self.0.resolve(reference),
        }
    }

    fn files(&self) -> &dyn Files {
        self.0.files()
    }

    fn allowance(&self) -> Option<&Allowance> {
        self.0.allowance()
    }
}

/// An argument that fails counts as unknown, so that the errors of the others are found too.
fn arguments(
    scope: &ExprScope<'_>,
    arguments: &Arguments,
    schema: &Schema,
) -> Result<Conformed, Diagnostics> {
    let mut errors = Diagnostics::default();
    let mut complete = true;
    let given = Value::object(arguments.attributes.iter().map(|attribute| {
        let value = errors.keep(scope.evaluate(&attribute.value));
        complete &= value.is_some();
        if let Some((tracer, value)) = scope.walk.evaluation.tracer.as_ref().zip(value.as_ref()) {
            tracer.note_argument(&attribute.value, value);
        }
        (attribute.name.text.clone(), value.unwrap_or_else(|| Value::unknown(Type::Any)))
    }));
    errors.keep(conform(&given, schema, arguments)).filter(|_| complete).ok_or(errors)
}

fn settings(scope: &ExprScope<'_>, resource: &Resource) -> Result<Settings, Diagnostics> {
    let setting = |expr: &Option<Expr>, ty: Type, wanted: &str| {
        let Some(expr) = expr else { return Ok(Value::null(ty)) };
        let value = scope.evaluate(expr)?;
        let readable = |value: &Value| match value.as_str() {
            Some(text) => duration::parse(text).is_some(),
            None => !value.is_unknown() || scope.walk.evaluation.purpose != Purpose::Plan,
        };
        let refusal = || unfit(Code::InvalidValue, format!("this must be {wanted}"), expr, &value).into();
        convert(&value, &ty).ok().filter(readable).ok_or_else(refusal)
    };
    let lifecycle = &resource.lifecycle;
    let flags = [&lifecycle.create_before_destroy, &lifecycle.allow_replace]
        .map(|expr| setting(expr, Type::Bool, "true or false"));
    let limits = resource
        .timeouts
        .iter()
        .map(|expr| setting(expr, Type::String, "a duration such as \"90s\", \"20m\" or \"1h30m\""));
    let targets = lifecycle.replace_triggered_by.iter().map(|trigger| scope.evaluate(&trigger.target));
    let values = all(flags.into_iter().chain(limits).chain(targets))?;
    let (flags, rest) = values.split_at(2);
    let (limits, targets) = rest.split_at(3);
    let paths = lifecycle.replace_triggered_by.iter().map(|trigger| trigger.path.clone());
    let triggers = targets.iter().map(Value::deep_marks).zip(paths);
    Ok(Settings {
        create_before_destroy: flags[0].as_bool(),
        allow_replace: flags[1].as_bool().unwrap_or(false),
        timeouts: std::array::from_fn(|at| limits[at].as_str().and_then(duration::parse)),
        triggers: triggers.collect(),
        rollout: resource.rollout.as_ref().map(|exprs| rollout(scope, exprs)).transpose()?,
    })
}

fn rollout(scope: &ExprScope<'_>, exprs: &[Option<Expr>; 2]) -> Result<Limits, Diagnostics> {
    let amount = |expr: &Option<Expr>| {
        let Some(expr) = expr else { return Ok(None) };
        let value = scope.evaluate(expr)?;
        if value.is_null() || (value.is_unknown() && scope.walk.evaluation.purpose != Purpose::Plan) {
            return Ok(None);
        }
        let text = convert(&value, &Type::String).ok().filter(|text| !text.marks.sensitive);
        let headline = "this must be a whole number, or a share such as \"25%\"";
        let amount = text.and_then(|text| Amount::parse(text.as_str()?));
        amount.map(Some).ok_or_else(|| unfit(Code::InvalidValue, headline, expr, &value).into())
    };
    let amounts = all(exprs.iter().map(amount))?;
    if amounts.iter().all(|amount| amount.is_some_and(Amount::is_zero)) {
        let error = Code::InvalidValue
            .error("`max_surge` and `max_unavailable` cannot both be 0")
            .detail("Nothing could ever change.");
        return Err(exprs.iter().flatten().fold(error, |error, expr| error.at(&expr.span)).into());
    }
    Ok(Limits { surge: amounts[0], unavailable: amounts[1] })
}
