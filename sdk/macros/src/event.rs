//! `Event`. Each variant's payload is parsed straight into its fields, once the event type has picked the variant.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DeriveInput, Error, Expr, Fields, LitStr, Variant};

use crate::data::{keep_serde, options};

/// The parts of the `Event` impl that the variants add to.
#[derive(Default)]
struct Parts {
    names: Vec<String>,
    payloads: Vec<TokenStream>,
    decode: Vec<TokenStream>,
    encode: Vec<TokenStream>,
    from_timer: Vec<TokenStream>,
    timer_name: Vec<TokenStream>,
    other_timer: Option<TokenStream>,
    fallback: Option<TokenStream>,
}

pub fn event(input: &DeriveInput) -> syn::Result<TokenStream> {
    let Data::Enum(data) = &input.data else {
        return Err(Error::new_spanned(&input.ident, "`Event` needs an enum, with a variant for each event type"));
    };
    if let Some(attribute) = input.attrs.iter().find(|it| it.path().is_ident("serde")) {
        return Err(Error::new_spanned(attribute, "put serde's attributes on a variant or a field"));
    }
    let mut versions = None;
    options(&input.attrs, "event", |option| {
        if !option.path.is_ident("schema_versions") {
            return Err(option.error("expected `schema_versions`"));
        }
        let list: Expr = option.value()?.parse()?;
        versions = Some(quote!(const SCHEMA_VERSIONS: &'static [u32] = &#list;));
        Ok(())
    })?;
    let mut parts = Parts::default();
    data.variants.iter().try_for_each(|variant| parts.add(variant))?;

    let name = &input.ident;
    let Parts { payloads, decode, encode, from_timer, timer_name, other_timer, fallback, .. } = parts;
    let other_timer = other_timer.unwrap_or(quote!(None));
    Ok(quote! {
        const _: () = {
            use ::onceward_sdk::__private as __sdk;

            #(#payloads)*

            #[automatically_derived]
            #[allow(unreachable_code, unreachable_patterns, unused_variables)]
            impl ::onceward_sdk::Event for #name {
                #versions
                #fallback

                fn decode(event_type: &str, payload: &[u8]) -> ::core::result::Result<Option<Self>, String> {
                    Ok(Some(match event_type { #(#decode)* _ => return Ok(None) }))
                }

                #[cfg(not(target_arch = "wasm32"))]
                fn encode(self) -> Option<(&'static str, String)> {
                    Some(match self { #(#encode)* _ => return None })
                }

                fn from_timer(name: &str) -> Option<Self> {
                    match name { #(#from_timer)* _ => #other_timer }
                }

                fn timer_name(&self) -> Option<&str> {
                    match self { #(#timer_name)* _ => None }
                }
            }
        };
    })
}

impl Parts {
    fn add(&mut self, variant: &Variant) -> syn::Result<()> {
        let ident = &variant.ident;
        let (mut name, mut timer, mut fallback) = (ident.to_string(), false, false);
        options(&variant.attrs, "event", |option| {
            match option.path.get_ident().map(ToString::to_string).as_deref() {
                Some("rename") => name = option.value()?.parse::<LitStr>()?.value(),
                Some("timer") => timer = true,
                Some("fallback") => fallback = true,
                _ => return Err(option.error("expected `rename`, `timer` or `fallback`")),
            }
            Ok(())
        })?;
        let fail = |message| Err(Error::new_spanned(ident, message));
        if self.names.contains(&name) {
            return fail("another variant has this name");
        }
        let wraps_one = matches!(&variant.fields, Fields::Unnamed(it) if it.unnamed.len() == 1);

        if fallback {
            if !wraps_one || timer || self.fallback.is_some() {
                return fail("one variant, `Name(RawEvent)`, can be the fallback");
            }
            self.fallback =
                Some(quote!(const FALLBACK: Option<fn(::onceward_sdk::RawEvent) -> Self> = Some(Self::#ident);));
        } else if timer && matches!(variant.fields, Fields::Unit) {
            self.from_timer.push(quote!(#name => Some(Self::#ident),));
            self.timer_name.push(quote!(Self::#ident => Some(#name),));
        } else if timer {
            if !wraps_one || self.other_timer.is_some() {
                return fail("a timer has no fields, but one variant, `Name(String)`, can take all other timers");
            }
            self.other_timer = Some(quote!(Some(Self::#ident(name.to_owned()))));
            self.timer_name.push(quote!(Self::#ident(name) => Some(name),));
        } else {
            self.add_event(variant, &name, wraps_one)?;
        }
        self.names.push(name);
        Ok(())
    }

    fn add_event(&mut self, variant: &Variant, name: &str, wraps_one: bool) -> syn::Result<()> {
        let Variant { ident, mut attrs, mut fields, .. } = variant.clone();
        keep_serde(&mut attrs, Some(&mut fields));
        let names: Vec<_> = fields.iter().map(|field| &field.ident).collect();
        match &fields {
            Fields::Named(_) => {
                let payload = format_ident!("__{ident}");
                self.payloads.push(quote! {
                    #[derive(::onceward_sdk::serde::Deserialize)]
                    #[cfg_attr(not(target_arch = "wasm32"), derive(::onceward_sdk::serde::Serialize))]
                    #[serde(crate = "::onceward_sdk::serde", rename_all = "camelCase", rename = #name)]
                    #(#attrs)*
                    struct #payload #fields
                });
                self.decode.push(quote! {
                    #name => {
                        let #payload { #(#names),* } = __sdk::parse_object(payload)?;
                        Self::#ident { #(#names),* }
                    }
                });
                self.encode.push(quote! {
                    Self::#ident { #(#names),* } => (#name, __sdk::encode(&#payload { #(#names),* })),
                });
            }
            _ if !attrs.is_empty() => {
                return Err(Error::new_spanned(&attrs[0], "serde's attributes need a variant with named fields"));
            }
            Fields::Unit => {
                self.decode.push(quote!(#name => Self::#ident,));
                self.encode.push(quote!(Self::#ident => (#name, String::from("{}")),));
            }
            Fields::Unnamed(_) if wraps_one => {
                self.decode.push(quote!(#name => Self::#ident(__sdk::parse(payload)?),));
                self.encode.push(quote!(Self::#ident(payload) => (#name, __sdk::encode(&payload)),));
            }
            Fields::Unnamed(_) => return Err(Error::new_spanned(fields, "give these fields their names in JSON")),
        }
        Ok(())
    }
}
