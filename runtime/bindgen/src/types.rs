//! The Rust type for each WIT type, and its conversion to and from wasmtime's values.

use proc_macro2::TokenStream;
use quote::quote;
use wit_parser::{Handle, Type, TypeDefKind, TypeId, TypeOwner};

use crate::{Result, Wit, camel, docs, snake};

impl Wit {
    /// How `ty` is written in the module of any interface.
    pub(crate) fn rust(&self, ty: &Type) -> Result<TokenStream> {
        Ok(match ty {
            Type::Bool => quote!(bool),
            Type::U8 => quote!(u8),
            Type::U16 => quote!(u16),
            Type::U32 => quote!(u32),
            Type::U64 => quote!(u64),
            Type::S8 => quote!(i8),
            Type::S16 => quote!(i16),
            Type::S32 => quote!(i32),
            Type::S64 => quote!(i64),
            Type::F32 => quote!(f32),
            Type::F64 => quote!(f64),
            Type::Char => quote!(char),
            Type::String => quote!(::std::string::String),
            Type::ErrorContext => return Err(unfit("error-context")),
            Type::Id(id) => self.composite(*id)?,
        })
    }

    /// The type of a payload or a result that may be absent.
    pub(crate) fn rust_or_unit(&self, ty: Option<&Type>) -> Result<TokenStream> {
        ty.map_or_else(|| Ok(quote!(())), |ty| self.rust(ty))
    }

    fn composite(&self, id: TypeId) -> Result<TokenStream> {
        let (definition, native) = (&self.resolve.types[id], &self.native);
        if let Some(name @ ("error" | "callback" | "effect" | "scope")) = self.kernel_name(id)
            && !matches!(definition.kind, TypeDefKind::Type(_))
        {
            let name = camel(name);
            return Ok(quote!(#native::#name));
        }
        Ok(match &definition.kind {
            TypeDefKind::Type(ty) => self.rust(ty)?,
            TypeDefKind::Handle(Handle::Own(resource)) => self.composite(*resource)?,
            TypeDefKind::Handle(Handle::Borrow(resource)) => {
                let resource = self.composite(*resource)?;
                quote!(#native::Borrowed<#resource>)
            }
            TypeDefKind::List(item) => {
                let item = self.rust(item)?;
                quote!(::std::vec::Vec<#item>)
            }
            TypeDefKind::Option(inner) => {
                let inner = self.rust(inner)?;
                quote!(::std::option::Option<#inner>)
            }
            TypeDefKind::Result(result) => {
                let (ok, error) = (
                    self.rust_or_unit(result.ok.as_ref())?,
                    self.rust_or_unit(result.err.as_ref())?,
                );
                quote!(::std::result::Result<#ok, #error>)
            }
            TypeDefKind::Tuple(tuple) => {
                let items =
                    tuple.types.iter().map(|ty| self.rust(ty)).collect::<Result<Vec<_>>>()?;
                quote!((#(#items,)*))
            }
            TypeDefKind::Record(_)
            | TypeDefKind::Variant(_)
            | TypeDefKind::Enum(_)
            | TypeDefKind::Flags(_) => {
                let module = match definition.owner {
                    TypeOwner::Interface(id) if !self.is_kernel(id) => {
                        self.resolve.interfaces[id].name.as_deref()
                    }
                    _ => None,
                };
                let (module, name) = module
                    .zip(definition.name.as_deref())
                    .ok_or_else(|| unfit("type of the kernel"))?;
                let (module, name) = (snake(module), camel(name));
                quote!(super::#module::#name)
            }
            other => return Err(unfit(other.as_str())),
        })
    }

    /// The Rust definition of a record, a variant, an enum or flags. Other types need none.
    pub(crate) fn definition(&self, id: TypeId) -> Result<TokenStream> {
        let (definition, native) = (&self.resolve.types[id], &self.native);
        let name = camel(definition.name.as_deref().unwrap_or("anonymous"));
        let (item, lower, lift) = match &definition.kind {
            TypeDefKind::Record(record) => {
                let fields = &record.fields;
                let wit_names: Vec<_> = fields.iter().map(|field| &field.name).collect();
                let names: Vec<_> = wit_names.iter().map(|name| snake(name)).collect();
                let types =
                    fields.iter().map(|field| self.rust(&field.ty)).collect::<Result<Vec<_>>>()?;
                let docs = fields.iter().map(|field| docs(&field.docs));
                (
                    quote!(struct #name { #(#docs pub #names: #types,)* }),
                    quote!(Val::Record(vec![#((#wit_names.into(), self.#names.lower(handles)),)*])),
                    quote! {
                        let Val::Record(fields) = value else { return None };
                        let mut fields = fields.into_iter().map(|(_, value)| value);
                        Some(Self { #(#names: WitValue::lift(fields.next()?, handles)?,)* })
                    },
                )
            }
            TypeDefKind::Variant(variant) => {
                let (mut cases, mut lowers, mut lifts) = (Vec::new(), Vec::new(), Vec::new());
                for case in &variant.cases {
                    let (wit_name, own, docs) = (&case.name, camel(&case.name), docs(&case.docs));
                    if let Some(ty) = &case.ty {
                        let ty = self.rust(ty)?;
                        cases.push(quote!(#docs #own(#ty)));
                        lowers.push(quote!(Self::#own(payload) => (#wit_name, payload.lower_payload(handles))));
                        lifts.push(quote!(#wit_name => WitValue::lift_payload(payload, handles).map(Self::#own)));
                    } else {
                        cases.push(quote!(#docs #own));
                        lowers.push(quote!(Self::#own => (#wit_name, None)));
                        lifts.push(quote!(#wit_name => Some(Self::#own)));
                    }
                }
                (
                    quote!(enum #name { #(#cases,)* }),
                    quote! {
                        let (case, payload) = match self { #(#lowers,)* };
                        Val::Variant(case.into(), payload)
                    },
                    quote! {
                        let Val::Variant(case, payload) = value else { return None };
                        match case.as_str() { #(#lifts,)* _ => None }
                    },
                )
            }
            TypeDefKind::Enum(cases) => {
                let wit_names: Vec<_> = cases.cases.iter().map(|case| &case.name).collect();
                let names: Vec<_> = wit_names.iter().map(|name| camel(name)).collect();
                let docs = cases.cases.iter().map(|case| docs(&case.docs));
                (
                    quote!(enum #name { #(#docs #names,)* }),
                    quote!(Val::Enum(match self { #(Self::#names => #wit_names,)* }.into())),
                    quote! {
                        let Val::Enum(case) = value else { return None };
                        match case.as_str() { #(#wit_names => Some(Self::#names),)* _ => None }
                    },
                )
            }
            TypeDefKind::Flags(flags) => {
                let wit_names: Vec<_> = flags.flags.iter().map(|flag| &flag.name).collect();
                let names: Vec<_> = wit_names.iter().map(|name| snake(name)).collect();
                let docs = flags.flags.iter().map(|flag| docs(&flag.docs));
                (
                    quote!(struct #name { #(#docs pub #names: bool,)* }),
                    quote!(Val::Flags([#(self.#names.then(|| #wit_names.into()),)*].into_iter().flatten().collect())),
                    quote! {
                        let Val::Flags(set) = value else { return None };
                        Some(Self { #(#names: set.iter().any(|flag| flag == #wit_names),)* })
                    },
                )
            }
            _ => return Ok(quote!()),
        };
        let docs = docs(&definition.docs);
        // The kernel's resources cannot be printed or compared.
        let derives = if self.signature(&Type::Id(id))?.has_handle {
            quote!(Clone)
        } else {
            quote!(Clone, Debug, PartialEq)
        };
        Ok(quote! {
            #docs
            #[derive(#derives)]
            pub #item

            const _: () = {
                use #native::{Handles, Val, WitValue};

                #[allow(unused_variables)]
                impl WitValue for #name {
                    fn lower(self, handles: &mut Handles) -> Val { #lower }
                    fn lift(value: Val, handles: &mut Handles) -> ::std::option::Option<Self> { #lift }
                }
            };
        })
    }
}

pub(crate) fn unfit(kind: &str) -> String {
    format!("a {kind} cannot pass between native code and a plugin")
}
