//! Reads a folder, and the modules that it calls.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::declare::Declarer;
use super::source::{Source, join};
use super::{GitSource, Module};
use crate::lang::ast::Body;
use crate::lang::{Code, Diagnostic, Diagnostics, Files, Span, decode, parse_file};
use crate::providers::Catalog;

const MAX_MODULE_DEPTH: usize = 32;

/// Brings git repositories onto the disk.
pub trait Checkouts {
    /// The folder, relative to the root module's, that holds the pinned commit.
    fn folder(&self, source: &GitSource) -> Result<String, Diagnostics>;
}

/// The root module, and the faults of the declarations that it had to leave out. The error is for
/// when too little can be read to look for more faults.
pub fn load(
    files: &dyn Files,
    checkouts: &dyn Checkouts,
    catalog: &'static Catalog,
) -> Result<(Arc<Module>, Diagnostics), Diagnostics> {
    let mut loader = Loader {
        files,
        checkouts,
        catalog,
        loaded: BTreeMap::new(),
        open: Vec::new(),
        faults: Diagnostics::default(),
    };
    let root = loader.module(".", None)?;
    Ok((root, loader.faults))
}

/// Leaves out the backup and lock files of editors, and the `._` files of macOS.
pub fn is_source_file(name: &str, extension: &str) -> bool {
    name.ends_with(extension) && !name.starts_with(['.', '#', '~'])
}

struct Loader<'a> {
    files: &'a dyn Files,
    checkouts: &'a dyn Checkouts,
    catalog: &'static Catalog,
    /// `None` for a folder whose faults have been reported.
    loaded: BTreeMap<String, Option<Arc<Module>>>,
    open: Vec<String>,
    faults: Diagnostics,
}

impl Loader<'_> {
    fn module(&mut self, folder: &str, caller: Option<&Span>) -> Result<Arc<Module>, Diagnostics> {
        let bodies = self.parse(folder, caller)?;
        let catalog = self.catalog;
        self.open.push(folder.to_owned());
        let mut fetch = |source: &str, span: &Span| self.called(source, folder, span);
        let mut declarer = Declarer::new(folder, caller.is_none(), catalog, &mut fetch);
        bodies.into_iter().for_each(|body| declarer.file(body));
        declarer.finish();
        let Declarer { module, faults, .. } = declarer;
        self.open.pop();
        self.faults.append(faults);
        Ok(Arc::new(module))
    }

    fn called(
        &mut self,
        text: &str,
        caller: &str,
        span: &Span,
    ) -> Result<(Arc<Module>, Option<GitSource>), Diagnostics> {
        let source = Source::parse(text, caller).map_err(|hint| {
            Code::InvalidDeclaration.error("this is not a module source").at(span).hint(hint)
        })?;
        let (folder, git) = match source {
            Source::Folder(folder) => (folder, None),
            Source::Git(git, inside) => {
                let checkout =
                    self.checkouts.folder(&git).map_err(|faults| match git.public_url() == git.url {
                        true => Diagnostics(faults.0.into_iter().map(|fault| fault.at(span)).collect()),
                        // Quoting the line would print the credentials in it.
                        false => faults.within(format!("at {span}")),
                    })?;
                (join(&checkout, &inside), Some(git))
            }
        };
        if self.open.contains(&folder) {
            let chain = format!("The calls go {} → {folder}.", self.open.join(" → "));
            return Err(Code::Cycle.error("a module cannot call itself").at(span).detail(chain).into());
        }
        if self.open.len() > MAX_MODULE_DEPTH {
            let headline = format!("modules are nested more than {MAX_MODULE_DEPTH} deep");
            return Err(Code::Limit.error(headline).at(span).into());
        }
        if let Some(known) = self.loaded.get(&folder) {
            return known.clone().map(|module| (module, git)).ok_or_else(Diagnostics::already_reported);
        }
        let module = self.module(&folder, Some(span));
        self.loaded.insert(folder, module.as_ref().ok().cloned());
        Ok((module?, git))
    }

    fn parse(&self, folder: &str, caller: Option<&Span>) -> Result<Vec<Body>, Diagnostics> {
        let located = |fault: Diagnostic| caller.iter().fold(fault, |fault, span| fault.at(span));
        let unreadable =
            |path: &str, why: String| located(Code::Io.error(format!("cannot read `{path}`")).detail(why));
        let names = self.files.list(folder, 0).map_err(|why| unreadable(folder, why))?;
        let sources: Vec<_> = names.iter().filter(|name| is_source_file(name, ".kp")).collect();
        if sources.is_empty() {
            let place = if caller.is_some() { format!("`{folder}`") } else { "this folder".to_owned() };
            let hint = if names.iter().any(|name| name.ends_with(".tf")) {
                Some("It has `.tf` files. kplan's end in `.kp` and have the same syntax.".to_owned())
            } else if let Some(name) =
                names.iter().find(|name| is_source_file(&name.to_lowercase().replace(".txt", ""), ".kp"))
            {
                Some(format!("It has `{name}`. The name must end in `.kp`, in lower case."))
            } else {
                caller.is_none().then(|| "Name another folder with `-C FOLDER`.".to_owned())
            };
            return Err(located(
                Code::MissingFile.error(format!("there is no `.kp` file in {place}")).maybe_hint(hint),
            )
            .into());
        }
        let read = |name: &String| {
            let path = join(folder, name);
            let bytes =
                self.files.read(&path).and_then(|bytes| bytes.ok_or_else(|| "It is gone.".to_owned()));
            parse_file(&decode(&path, &bytes.map_err(|why| unreadable(&path, why))?)?).complete()
        };
        let mut faults = Diagnostics::default();
        let bodies = sources.into_iter().filter_map(|name| faults.keep(read(name))).collect();
        faults.or(bodies)
    }
}
