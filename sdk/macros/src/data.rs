//! `Data`, `State` and `Settings`.
//!
//! A derive cannot add attributes to its type. So each one hands serde a copy of the type that has them, as a
//! `remote` definition, and forwards to the functions that serde writes for the copy.

use proc_macro2::{TokenStream, TokenTree};
use quote::{format_ident, quote};
use syn::{Attribute, Data, DeriveInput, Expr, Fields, Meta, Type, meta::ParseNestedMeta, parse_quote};

pub fn data(input: &DeriveInput) -> syn::Result<TokenStream> {
    let case = if matches!(input.data, Data::Enum(_)) { "rename_all_fields" } else { "rename_all" };
    let mut copy = copy(input);
    if !has_serde_option(&copy.attrs, case) {
        let case = format_ident!("{case}");
        copy.attrs.push(parse_quote!(#[serde(#case = "camelCase")]));
    }
    let name = &input.ident;
    let deserialize = deserialize(input);
    Ok(quote! {
        const _: () = {
            #[derive(::onceward_sdk::serde::Serialize, ::onceward_sdk::serde::Deserialize)]
            #copy
            #deserialize

            impl ::onceward_sdk::serde::Serialize for #name {
                fn serialize<__S>(&self, to: __S) -> ::core::result::Result<__S::Ok, __S::Error>
                where
                    __S: ::onceward_sdk::serde::Serializer,
                {
                    __Copy::serialize(self, to)
                }
            }
        };
    })
}

pub fn state(input: &DeriveInput) -> syn::Result<TokenStream> {
    let (name, mut items) = (&input.ident, Vec::new());
    options(&input.attrs, "state", |option| {
        if option.path.is_ident("version") {
            let version: Expr = option.value()?.parse()?;
            items.push(quote!(const VERSION: u32 = #version;));
        } else if option.path.is_ident("upgrade") {
            let upgrade: Expr = option.value()?.parse()?;
            items.push(quote! {
                fn upgrade(version: u32, json: &str) -> ::onceward_sdk::Result<Self> { #upgrade(version, json) }
            });
        } else if option.path.is_ident("from") {
            let earlier: Type = option.value()?.parse()?;
            items.push(quote! {
                fn upgrade(version: u32, json: &str) -> ::onceward_sdk::Result<Self> {
                    const _: () = assert!(
                        <#earlier as ::onceward_sdk::State>::VERSION < <#name as ::onceward_sdk::State>::VERSION,
                        "a state's `version` must be above that of the type that it comes `from`",
                    );
                    ::onceward_sdk::__private::migrate::<#earlier, Self>(version, json)
                }
            });
        } else {
            return Err(option.error("expected `version`, `from` or `upgrade`"));
        }
        Ok(())
    })?;
    let data = data(input)?;
    Ok(quote!(#data impl ::onceward_sdk::State for #name { #(#items)* }))
}

pub fn settings(input: &DeriveInput) -> syn::Result<TokenStream> {
    let mut items = Vec::new();
    options(&input.attrs, "settings", |option| {
        if !option.path.is_ident("init") {
            return Err(option.error("expected `init`"));
        }
        let init: Expr = option.value()?.parse()?;
        items.push(quote! {
            fn init(&mut self, host: &mut ::onceward_sdk::Init) -> ::core::result::Result<(), String> {
                #init(self, host)
            }
        });
        Ok(())
    })?;
    let mut copy = copy(input);
    if !has_serde_option(&copy.attrs, "deny_unknown_fields") {
        copy.attrs.push(parse_quote!(#[serde(deny_unknown_fields)]));
    }
    let (name, deserialize) = (&input.ident, deserialize(input));
    Ok(quote! {
        const _: () = {
            #[derive(::onceward_sdk::serde::Deserialize)]
            #copy
            #deserialize

            impl ::onceward_sdk::Settings for #name { #(#items)* }
        };
    })
}

/// Visits each option in the `#[name(…)]` attributes.
pub fn options(
    attributes: &[Attribute],
    name: &str,
    mut visit: impl FnMut(ParseNestedMeta) -> syn::Result<()>,
) -> syn::Result<()> {
    attributes.iter().filter(|it| it.path().is_ident(name)).try_for_each(|it| it.parse_nested_meta(&mut visit))
}

/// Drops the attributes that belong to other derives, which the copy does not have.
pub fn keep_serde(attributes: &mut Vec<Attribute>, fields: Option<&mut Fields>) {
    attributes.retain(|it| it.path().is_ident("serde"));
    for field in fields.into_iter().flatten() {
        keep_serde(&mut field.attrs, None);
    }
}

fn copy(input: &DeriveInput) -> DeriveInput {
    let mut copy = input.clone();
    copy.ident = format_ident!("__Copy");
    match &mut copy.data {
        Data::Struct(data) => keep_serde(&mut copy.attrs, Some(&mut data.fields)),
        Data::Enum(data) => {
            keep_serde(&mut copy.attrs, None);
            data.variants.iter_mut().for_each(|it| keep_serde(&mut it.attrs, Some(&mut it.fields)));
        }
        Data::Union(_) => {} // serde refuses it.
    }
    let name = input.ident.to_string();
    // Without the empty bound, `#[serde(default)]` would ask for `Default` on the copy too.
    copy.attrs.push(parse_quote!(#[serde(crate = "::onceward_sdk::serde", remote = #name, bound = "")]));
    copy
}

fn deserialize(input: &DeriveInput) -> TokenStream {
    let name = &input.ident;
    quote! {
        impl<'de> ::onceward_sdk::serde::Deserialize<'de> for #name {
            fn deserialize<__D>(from: __D) -> ::core::result::Result<Self, __D::Error>
            where
                __D: ::onceward_sdk::serde::Deserializer<'de>,
            {
                __Copy::deserialize(from)
            }
        }
    }
}

fn has_serde_option(attributes: &[Attribute], option: &str) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        Meta::List(list) => {
            list.tokens.clone().into_iter().any(|it| matches!(it, TokenTree::Ident(it) if it == option))
        }
        _ => false,
    })
}
