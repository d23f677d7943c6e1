//! The functions that call a service, and the trait that provides it.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use wit_parser::{Function, InterfaceId, Type, TypeDefKind};

use crate::{Result, Wit, docs, snake};

/// The generated parts for one function.
struct Parts {
    /// The expression for its `Function`.
    descriptor: TokenStream,
    caller: TokenStream,
    trait_method: TokenStream,
    /// The method call that adds it to a `Service`.
    registration: TokenStream,
}

impl Wit {
    pub(crate) fn service(&self, id: InterfaceId) -> Result<TokenStream> {
        let (native, versioned) = (&self.native, self.resolve.id_of(id).unwrap_or_default());
        let name = versioned.split('@').next();
        let functions = self.resolve.interfaces[id].functions.values();
        let parts = functions.map(|function| {
            self.function(function)
                .map_err(|why| format!("`{}` of `{versioned}`: {why}", function.name))
        });
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let each = |part: fn(&Parts) -> &TokenStream| parts.iter().map(part);
        let (descriptors, callers) = (each(|all| &all.descriptor), each(|all| &all.caller));
        let (methods, registrations) =
            (each(|all| &all.trait_method), each(|all| &all.registration));
        Ok(quote! {
            /// The service's name without its version, as it is written in grants.
            pub const NAME: &str = #name;
            /// The service's version and the types of its functions.
            pub const INTERFACE: #native::Declaration =
                #native::Declaration { name: #versioned, functions: &[#(#descriptors),*] };

            #(#callers)*

            /// Implement this to provide the service. `call` is the call that is being served.
            pub trait Provider: Send + Sync + Sized + 'static {
                #(#methods)*

                /// Wraps the provider for `Runtime::provide`, or for a native plugin's exports.
                fn into_service(self) -> #native::Service {
                    let provider = ::std::sync::Arc::new(self);
                    #native::Service::new(#versioned)#(#registrations)*
                }
            }
        })
    }

    fn function(&self, function: &Function) -> Result<Parts> {
        let (native, wit_name, name) = (&self.native, &function.name, snake(&function.name));
        let (docs, signature) = (docs(&function.docs), self.function_signature(function)?);
        let names: Vec<_> = function.params.iter().map(|param| snake(&param.name)).collect();
        let types =
            function.params.iter().map(|param| self.rust(&param.ty)).collect::<Result<Vec<_>>>()?;
        // These names cannot clash with those of the function's parameters.
        let [call, provider] =
            ["call", "provider"].map(|name| Ident::new(name, Span::mixed_site()));
        let descriptor =
            quote!(#native::Function { service: NAME, name: #wit_name, signature: #signature });
        let served = quote!(<Self as Provider>::#name(&*#provider, &#call, #(#names),*).await);
        // The `error` of a `result<_, error>` and a failure of the call itself become one `Err`.
        let (output, invocation, served) = match self.fallible(function.result.as_ref()) {
            Some(ok) => (self.rust_or_unit(ok)?, quote!(fallible), quote!(Ok(#served))),
            None => (self.rust_or_unit(function.result.as_ref())?, quote!(plain), served),
        };
        Ok(Parts {
            caller: quote! {
                #docs
                pub fn #name(#call: &#native::Call, #(#names: #types),*) -> #native::Invocation<'_, #output> {
                    #native::Invocation::#invocation(#call, #descriptor, (#(#names,)*))
                }
            },
            trait_method: quote! {
                #docs
                fn #name(&self, #call: &#native::Call, #(#names: #types),*)
                    -> impl ::std::future::Future<Output = #native::Result<#output>> + Send;
            },
            registration: quote! {
                .typed_function(#descriptor, {
                    let #provider = provider.clone();
                    move |#call, (#(#names,)*): (#(#types,)*)| {
                        let #provider = #provider.clone();
                        async move { #served }
                    }
                })
            },
            descriptor,
        })
    }

    /// If `ty` is a `result` with the kernel's `error`, returns its `ok` side.
    fn fallible<'a>(&'a self, ty: Option<&Type>) -> Option<Option<&'a Type>> {
        let Type::Id(id) = ty? else { return None };
        match &self.resolve.types[*id].kind {
            TypeDefKind::Type(alias) => self.fallible(Some(alias)),
            TypeDefKind::Result(result) => {
                let is_kernel_error =
                    self.signature(&result.err?).is_ok_and(|own| own.text == "error");
                is_kernel_error.then_some(result.ok.as_ref())
            }
            _ => None,
        }
    }
}
