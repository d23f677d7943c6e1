//! Writes a function's type as the host writes that of a component's function. The kernel compares
//! the two texts before it connects a consumer to a provider.

use wit_parser::{Function, Handle, Type, TypeDefKind};

use crate::{Result, Wit, types::unfit};

/// The text of a type.
#[derive(Default)]
pub(crate) struct Signature {
    pub text: String,
    /// Whether the type holds a callback, a scope or an effect.
    pub has_handle: bool,
}

impl Wit {
    pub(crate) fn function_signature(&self, function: &Function) -> Result<String> {
        let mut out = Signature::default();
        out.text += if function.kind.is_async() { "async func(" } else { "func(" };
        self.write_list(&mut out, &function.params, |out, param| {
            self.write_named(out, &param.name, &param.ty)
        })?;
        out.text += ")";
        if let Some(result) = &function.result {
            out.text += " -> ";
            self.write(&mut out, result)?;
        }
        Ok(out.text)
    }

    pub(crate) fn signature(&self, ty: &Type) -> Result<Signature> {
        let mut out = Signature::default();
        self.write(&mut out, ty).map(|()| out)
    }

    fn write(&self, out: &mut Signature, ty: &Type) -> Result<()> {
        let name = |out: &mut Signature, name: &str| {
            out.text += name;
            Ok(())
        };
        let id = match ty {
            Type::Id(id) => *id,
            // WIT spells each primitive as its name here, in lower case.
            primitive => return name(out, &format!("{primitive:?}").to_lowercase()),
        };
        let wrap = |out: &mut Signature,
                    [open, close]: [&str; 2],
                    inner: &dyn Fn(&mut Signature) -> Result<()>| {
            out.text += open;
            inner(out).map(|()| out.text += close)
        };
        match (&self.resolve.types[id].kind, self.kernel_name(id)) {
            (TypeDefKind::Type(ty), _) => self.write(out, ty),
            (_, Some("error")) => name(out, "error"),
            (TypeDefKind::Resource, Some(resource)) => {
                name(out, resource).map(|()| out.has_handle = true)
            }
            (TypeDefKind::Handle(Handle::Own(resource)), _) => {
                self.write(out, &Type::Id(*resource))
            }
            (TypeDefKind::Handle(Handle::Borrow(resource)), _) => {
                wrap(out, ["borrow<", ">"], &|out| self.write(out, &Type::Id(*resource)))
            }
            (TypeDefKind::List(item), _) => wrap(out, ["list<", ">"], &|out| self.write(out, item)),
            (TypeDefKind::Option(inner), _) => {
                wrap(out, ["option<", ">"], &|out| self.write(out, inner))
            }
            (TypeDefKind::Result(result), _) => wrap(out, ["result<", ">"], &|out| {
                self.write_list(out, &[result.ok, result.err], |out, side| match side {
                    Some(ty) => self.write(out, ty),
                    None => name(out, "_"),
                })
            }),
            (TypeDefKind::Tuple(tuple), _) => wrap(out, ["tuple<", ">"], &|out| {
                self.write_list(out, &tuple.types, |out, ty| self.write(out, ty))
            }),
            (TypeDefKind::Record(record), _) => wrap(out, ["record { ", " }"], &|out| {
                self.write_list(out, &record.fields, |out, field| {
                    self.write_named(out, &field.name, &field.ty)
                })
            }),
            (TypeDefKind::Variant(variant), _) => wrap(out, ["variant { ", " }"], &|out| {
                self.write_list(out, &variant.cases, |out, case| {
                    name(out, &case.name)?;
                    case.ty
                        .iter()
                        .try_for_each(|ty| wrap(out, ["(", ")"], &|out| self.write(out, ty)))
                })
            }),
            (TypeDefKind::Enum(cases), _) => wrap(out, ["enum { ", " }"], &|out| {
                self.write_list(out, &cases.cases, |out, case| name(out, &case.name))
            }),
            (TypeDefKind::Flags(flags), _) => wrap(out, ["flags { ", " }"], &|out| {
                self.write_list(out, &flags.flags, |out, flag| name(out, &flag.name))
            }),
            (other, _) => Err(unfit(other.as_str())),
        }
    }

    fn write_named(&self, out: &mut Signature, name: &str, ty: &Type) -> Result<()> {
        out.text.extend([name, ": "]);
        self.write(out, ty)
    }

    fn write_list<T>(
        &self,
        out: &mut Signature,
        items: &[T],
        write: impl Fn(&mut Signature, &T) -> Result<()>,
    ) -> Result<()> {
        items.iter().enumerate().try_for_each(|(at, item)| {
            out.text += if at == 0 { "" } else { ", " };
            write(out, item)
        })
    }
}
