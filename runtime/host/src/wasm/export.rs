//! The functions that a component exports, whether or not they make up a service.

use wasmtime::component::{
    Component, ComponentExportIndex, Val,
    types::{ComponentFunc, ComponentItem},
};

use super::{
    docs::Docs,
    provider::{self, function_key},
    transfer::Transfer,
    typed_call::Shape,
};
use cordis_kernel::{Entered, Interface, Result};

/// One exported function.
#[derive(Clone)]
pub struct Export {
    /// The interface's own name, such as `shell`. None if the world exports the function itself.
    pub interface: Option<String>,
    /// The function's name, as the WIT spells it.
    pub name: String,
    /// The function's doc comment, if the binary includes it.
    pub docs: Option<String>,
    /// Its type.
    pub ty: ComponentFunc,
    pub(super) key: String,
    pub(super) target: Target,
}

/// What a store needs to know in order to call an exported function.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub index: ComponentExportIndex,
    pub shape: Option<Shape>,
    pub results: usize,
}

impl Export {
    /// Calls the function in the plugin that `call` has entered. The arguments must match the
    /// function's type.
    pub async fn call(&self, call: Entered, arguments: Vec<Val>) -> Result<Option<Val>> {
        Ok(provider::invoke(call, &self.key, Transfer::plain(arguments)).await?.into_plain()?.pop())
    }
}

/// Lists the component's exported functions, except those in interfaces for which `host` returns
/// true.
pub(super) fn all(component: &Component, docs: &Docs, host: impl Fn(&str) -> bool) -> Vec<Export> {
    let (engine, ty, mut exports) = (component.engine(), component.component_type(), Vec::new());
    let mut add = |interface: Option<&str>, name: &str, ty: ComponentFunc| {
        let parent = interface.and_then(|interface| component.get_export_index(None, interface));
        let service = Interface::named(interface.unwrap_or_default()).unwrap_or_default();
        let own = interface.and(service.name.rsplit('/').next()).map(str::to_owned);
        let docs = docs
            .get(&own.as_ref().map_or_else(|| name.into(), |own| format!("{own}#{name}")))
            .cloned();
        let (key, index) =
            (function_key(&service, name), component.get_export_index(parent.as_ref(), name));
        let (shape, results) = (Shape::of(&ty), ty.results().len());
        exports.extend(index.map(|index| Export {
            interface: own,
            name: name.into(),
            docs,
            target: Target { index, shape, results },
            ty,
            key,
        }));
    };
    for (name, export) in ty.exports(engine).filter(|(name, _)| !host(name)) {
        match export.ty {
            ComponentItem::ComponentFunc(ty) => add(None, name, ty),
            ComponentItem::ComponentInstance(instance) => {
                for (function, export) in instance.exports(engine) {
                    if let ComponentItem::ComponentFunc(ty) = export.ty {
                        add(Some(name), function, ty);
                    }
                }
            }
            _ => {}
        }
    }
    exports
}
