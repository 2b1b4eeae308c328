//! The `#[tool]` attribute. Use it through `host_sdk`, where it is documented.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Attribute, Error, Expr, ExprLit, FnArg, Ident, ItemFn, Lit, Meta, Pat, Type};

#[proc_macro_attribute]
pub fn tool(
    effect: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    expand(effect.into(), item.into()).unwrap_or_else(Error::into_compile_error).into()
}

struct Parameter {
    attributes: Vec<Attribute>,
    name: Ident,
    kind: Type,
}

/// Leaves the function callable, and puts beside it a module of the same name that describes it.
fn expand(effect: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let effect = parse_effect(effect)?;
    let mut function: ItemFn = syn::parse2(item)?;
    let parameters =
        function.sig.inputs.iter_mut().map(take_parameter).collect::<syn::Result<Vec<_>>>()?;
    let name = &function.sig.ident;
    let description = doc_comment(&function.attrs);
    if description.is_empty() {
        return Err(Error::new_spanned(
            name,
            "add a doc comment: it tells the model what the tool does",
        ));
    }
    let (visibility, tool_name) = (&function.vis, name.unraw().to_string());
    let names: Vec<_> = parameters.iter().map(|parameter| &parameter.name).collect();
    let fields = parameters
        .iter()
        .map(|Parameter { attributes, name, kind }| quote!(#(#attributes)* #name: #kind));
    Ok(quote! {
        #function

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility struct #name {}

        const _: () = {
            #[derive(::host_sdk::serde::Deserialize, ::host_sdk::schemars::JsonSchema)]
            #[serde(crate = "::host_sdk::serde", deny_unknown_fields)]
            #[schemars(crate = "::host_sdk::schemars")]
            struct __Arguments { #(#fields,)* }

            fn __run(__Arguments { #(#names,)* }: __Arguments) -> impl ::host_sdk::__private::Reply {
                #name(#(#names),*)
            }

            impl ::host_sdk::__private::IsTool for #name {
                const TOOL: ::host_sdk::__private::Tool = ::host_sdk::__private::Tool {
                    name: #tool_name,
                    description: #description,
                    effect: ::host_sdk::__private::Effect::#effect,
                    schemas: || ::host_sdk::__private::schemas(__run),
                    call: |arguments| ::host_sdk::__private::call(__run, arguments),
                };
            }
        };
    })
}

fn parse_effect(word: TokenStream) -> syn::Result<TokenStream> {
    match word.to_string().as_str() {
        "read" => Ok(quote!(Read)),
        "idempotent" => Ok(quote!(Idempotent)),
        "once" | "" => Ok(quote!(Once)),
        _ => Err(Error::new_spanned(word, "a tool's effect is `read`, `idempotent` or `once`")),
    }
}

/// Moves a parameter's attributes off it, since Rust allows no doc comment there.
fn take_parameter(input: &mut FnArg) -> syn::Result<Parameter> {
    let FnArg::Typed(input) = input else {
        return Err(Error::new_spanned(input, "a tool is a free function"));
    };
    let Pat::Ident(pattern) = &*input.pat else {
        return Err(Error::new_spanned(
            &input.pat,
            "give the parameter a plain name: it is the JSON key",
        ));
    };
    if let Type::Reference(_) = &*input.ty {
        return Err(Error::new_spanned(&input.ty, "take an owned type, such as `String`"));
    }
    let (name, kind) = (pattern.ident.clone(), (*input.ty).clone());
    Ok(Parameter { attributes: std::mem::take(&mut input.attrs), name, kind })
}

fn doc_comment(attributes: &[Attribute]) -> String {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => match &doc.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_owned()),
            _ => None,
        },
        _ => None,
    });
    let text = lines.collect::<Vec<_>>().join("\n");
    text.trim()
        .split("\n\n")
        .map(|paragraph| paragraph.replace('\n', " "))
        .collect::<Vec<_>>()
        .join("\n")
}
