//! Generates Rust from WIT, for native code that calls or provides services. Use it through
//! `cordis_host::bindgen!`, which documents what is generated.

mod service;
mod signature;
mod types;

use std::{env, path::Path};

use heck::{ToSnakeCase, ToUpperCamelCase};
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::quote;
use syn::{
    LitStr, Token,
    parse::{ParseStream, Parser},
    punctuated::Punctuated,
};
use wit_parser::{Docs, InterfaceId, Resolve, TypeId, TypeOwner};

/// The error is a message for whoever wrote the WIT.
type Result<T> = std::result::Result<T, String>;

/// Takes the name of the crate that re-exports this macro, and then the paths of the WIT packages.
#[proc_macro]
pub fn generate(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let parse = |input: ParseStream| {
        let host = input.parse::<TokenTree>()?;
        let paths = Punctuated::<LitStr, Token![,]>::parse_terminated(input)?;
        expand(&host, paths.iter().map(LitStr::value))
            .map_err(|why| syn::Error::new(Span::call_site(), why))
    };
    parse.parse(input).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn expand(host: &TokenTree, paths: impl Iterator<Item = String>) -> Result<TokenStream> {
    let folder = env::var("CARGO_MANIFEST_DIR").map_err(|error| error.to_string())?;
    let (mut resolve, mut files) = (Resolve::default(), Vec::new());
    for path in paths {
        let (_, sources) = resolve
            .push_path(Path::new(&folder).join(path))
            .map_err(|error| format!("{error:#}"))?;
        files.extend(sources.paths().map(|file| file.display().to_string()));
    }
    let wit = Wit { resolve, native: quote!(#host::wasm::native) };
    let interfaces = wit.resolve.interfaces.iter().filter(|(id, _)| !wit.is_kernel(*id));
    let modules =
        interfaces.filter_map(|(id, interface)| Some(wit.module(id, interface.name.as_deref()?)));
    let modules = modules.collect::<Result<Vec<_>>>()?;
    // Including the files makes cargo build the crate again when one of them changes.
    Ok(quote! {
        #(const _: &[u8] = include_bytes!(#files);)*
        #(#modules)*
    })
}

/// The parsed packages.
struct Wit {
    resolve: Resolve,
    /// The path of the module that the generated code calls.
    native: TokenStream,
}

impl Wit {
    fn module(&self, id: InterfaceId, name: &str) -> Result<TokenStream> {
        let interface = &self.resolve.interfaces[id];
        let types =
            interface.types.values().map(|ty| self.definition(*ty)).collect::<Result<Vec<_>>>()?;
        let service = (!interface.functions.is_empty()).then(|| self.service(id)).transpose()?;
        let (name, docs) = (snake(name), docs(&interface.docs));
        Ok(quote! {
            #docs
            #[allow(dead_code, missing_docs, clippy::all)]
            pub mod #name {
                #(#types)*
                #service
            }
        })
    }

    fn is_kernel(&self, interface: InterfaceId) -> bool {
        self.resolve.id_of(interface).is_some_and(|name| name.starts_with("cordis:kernel/"))
    }

    /// The name of a type that `cordis:kernel` defines. Returns None for any other.
    fn kernel_name(&self, ty: TypeId) -> Option<&str> {
        let definition = &self.resolve.types[ty];
        let is_kernel = matches!(definition.owner, TypeOwner::Interface(id) if self.is_kernel(id));
        definition.name.as_deref().filter(|_| is_kernel)
    }
}

fn docs(docs: &Docs) -> TokenStream {
    let lines = docs.contents.iter().flat_map(|text| text.lines());
    quote!(#(#[doc = #lines])*)
}

fn snake(name: &str) -> Ident {
    identifier(&name.to_snake_case())
}

fn camel(name: &str) -> Ident {
    identifier(&name.to_upper_camel_case())
}

/// A keyword gets an underscore, as it does in a guest's bindings.
fn identifier(name: &str) -> Ident {
    syn::parse_str(name).unwrap_or_else(|_| Ident::new(&format!("{name}_"), Span::call_site()))
}
