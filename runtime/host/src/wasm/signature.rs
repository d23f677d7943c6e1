//! Reads a component's services from its type, and writes their signatures as text. Types from two
//! components cannot be compared directly, but their text can be, and an error message can show it.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail};
use wasmtime::{
    Engine,
    component::{
        Component, ResourceType, Type,
        types::{ComponentFunc, ComponentInstance, ComponentItem},
    },
};

use cordis_kernel::Interface;

const KERNEL: &str = "cordis:kernel/";
const KERNEL_ERROR: &str =
    "variant { failed(string), unavailable(string), denied(string), limit(string), cancelled }";

/// An imported or exported interface that plugins serve for each other.
pub(super) struct Service {
    /// As the component spells it, with its version.
    pub name: String,
    pub interface: Interface,
    pub functions: Vec<Function>,
}

pub(super) struct Function {
    pub name: String,
    pub ty: ComponentFunc,
}

/// Whether `function` returns `result<_, error>`, where `error` is the kernel's error type.
pub(super) fn is_fallible(function: &ComponentFunc) -> bool {
    let Some(Type::Result(result)) = function.results().next() else { return false };
    Writer::default().optional(result.err()).is_ok_and(|text| text == KERNEL_ERROR)
}

pub(super) fn is_host_interface(name: &str, host: fn(&str) -> bool) -> bool {
    name.starts_with(KERNEL) || host(name)
}

/// What a component injects and provides.
pub(super) struct Services {
    pub imports: Vec<Service>,
    pub exports: Vec<Service>,
    /// If an exported interface was left out of `exports` because it cannot be a service, the
    /// reason.
    pub unfit: Option<anyhow::Error>,
}

/// Lists the services that `component` imports and exports. `host` returns true for the interfaces
/// that the host itself serves, which are left out.
pub(super) fn services(component: &Component, host: fn(&str) -> bool) -> Result<Services> {
    let (engine, ty) = (component.engine(), component.component_type());
    let mut writer = Writer::default();
    for (name, import) in ty.imports(engine).filter(|(name, _)| name.starts_with(KERNEL)) {
        let ComponentItem::ComponentInstance(instance) = import.ty else {
            bail!("`{name}` is not an interface");
        };
        for (name, export) in instance.exports(engine) {
            if let ComponentItem::Resource(resource) = export.ty {
                writer.resources.push((resource, name.to_owned()));
            }
        }
    }
    let foreign = |name: &str| !is_host_interface(name, host);
    let imports =
        ty.imports(engine).filter(|(name, _)| foreign(name)).map(|(name, item)| (name, item.ty));
    let exports =
        ty.exports(engine).filter(|(name, _)| foreign(name)).map(|(name, item)| (name, item.ty));
    let (imports, mut unfit) = (writer.services(engine, imports).collect::<Result<_>>()?, None);
    let exports = writer
        .services(engine, exports)
        .filter_map(|export| export.map_err(|why| unfit = Some(why)).ok())
        .collect();
    Ok(Services { imports, exports, unfit })
}

#[derive(Default)]
struct Writer {
    /// The kernel's resource types and their names. No other resource can be passed between
    /// plugins.
    resources: Vec<(ResourceType, String)>,
}

impl Writer {
    fn services<'a>(
        &self,
        engine: &Engine,
        items: impl Iterator<Item = (&'a str, ComponentItem)>,
    ) -> impl Iterator<Item = Result<Service>> {
        let services = items.filter_map(|(name, item)| match item {
            ComponentItem::ComponentInstance(instance) => {
                Some(self.service(engine, name, &instance))
            }
            _ => None,
        });
        // An interface of types alone needs no provider.
        services
            .filter(|service| !service.as_ref().is_ok_and(|service| service.functions.is_empty()))
    }

    fn service(
        &self,
        engine: &Engine,
        name: &str,
        instance: &ComponentInstance,
    ) -> Result<Service> {
        let (mut signatures, mut functions) = (BTreeMap::new(), Vec::new());
        for (function, export) in instance.exports(engine) {
            let ComponentItem::ComponentFunc(ty) = export.ty else { continue };
            let signature = self.function(&ty).with_context(|| {
                format!("`{function}` of `{name}` cannot be called between plugins")
            })?;
            signatures.insert(function.to_owned(), signature.replace(KERNEL_ERROR, "error"));
            functions.push(Function { name: function.to_owned(), ty });
        }
        let interface = Interface { functions: signatures.into(), ..Interface::named(name)? };
        Ok(Service { name: name.to_owned(), interface, functions })
    }

    fn function(&self, func: &ComponentFunc) -> Result<String> {
        let params =
            list(func.params().map(|(name, ty)| Ok(format!("{name}: {}", self.ty(&ty)?))))?;
        let results = list(func.results().map(|ty| Ok(format!(" -> {}", self.ty(&ty)?))))?;
        Ok(format!("{}func({params}){results}", if func.async_() { "async " } else { "" }))
    }

    fn ty(&self, ty: &Type) -> Result<String> {
        Ok(match ty {
            Type::Bool => "bool".into(),
            Type::S8 => "s8".into(),
            Type::U8 => "u8".into(),
            Type::S16 => "s16".into(),
            Type::U16 => "u16".into(),
            Type::S32 => "s32".into(),
            Type::U32 => "u32".into(),
            Type::S64 => "s64".into(),
            Type::U64 => "u64".into(),
            Type::Float32 => "f32".into(),
            Type::Float64 => "f64".into(),
            Type::Char => "char".into(),
            Type::String => "string".into(),
            Type::List(list) => format!("list<{}>", self.ty(&list.ty())?),
            Type::FixedLengthList(list) => {
                format!("list<{}, {}>", self.ty(&list.ty())?, list.len())
            }
            Type::Map(map) => format!("map<{}, {}>", self.ty(&map.key())?, self.ty(&map.value())?),
            Type::Option(option) => format!("option<{}>", self.ty(&option.ty())?),
            Type::Result(result) => {
                format!("result<{}, {}>", self.optional(result.ok())?, self.optional(result.err())?)
            }
            Type::Tuple(tuple) => format!("tuple<{}>", list(tuple.types().map(|ty| self.ty(&ty)))?),
            Type::Record(record) => {
                let fields =
                    record.fields().map(|f| Ok(format!("{}: {}", f.name, self.ty(&f.ty)?)));
                format!("record {{ {} }}", list(fields)?)
            }
            Type::Variant(variant) => {
                let cases = variant.cases().map(|case| match case.ty {
                    Some(ty) => Ok(format!("{}({})", case.name, self.ty(&ty)?)),
                    None => Ok(case.name.to_owned()),
                });
                format!("variant {{ {} }}", list(cases)?)
            }
            Type::Enum(cases) => {
                format!("enum {{ {} }}", cases.names().collect::<Vec<_>>().join(", "))
            }
            Type::Flags(flags) => {
                format!("flags {{ {} }}", flags.names().collect::<Vec<_>>().join(", "))
            }
            Type::Own(resource) => self.resource(resource)?.to_owned(),
            Type::Borrow(resource) => format!("borrow<{}>", self.resource(resource)?),
            Type::Future(_) => bail!("it has a `future`. Use an `async func`"),
            Type::Stream(_) => bail!("it has a `stream`. Pass a `callback` that takes each item"),
            Type::ErrorContext => bail!("it has an `error-context`. Use the kernel's `error`"),
        })
    }

    fn optional(&self, ty: Option<Type>) -> Result<String> {
        ty.map_or_else(|| Ok("_".into()), |ty| self.ty(&ty))
    }

    fn resource(&self, resource: &ResourceType) -> Result<&str> {
        let known = self.resources.iter().find(|(ty, _)| ty == resource);
        let (_, name) =
            known.context("it has a resource that is not the kernel's. Pass an id instead")?;
        Ok(name)
    }
}

fn list(items: impl Iterator<Item = Result<String>>) -> Result<String> {
    Ok(items.collect::<Result<Vec<_>>>()?.join(", "))
}
