//! The macros of `onceward-sdk`. Use them through that crate.

mod data;
mod event;

use proc_macro::TokenStream;
use quote::{quote, quote_spanned};
use syn::{DeriveInput, ItemFn, parse::Nothing, parse_macro_input};

/// Makes a function the plugin's handler. A plugin has one.
///
/// It is `fn(&mut Context, E, &mut Option<S>) -> Result`, with `&C` as a fourth parameter if it has settings, where
/// `E`, `S` and `C` derive `Event`, `State` and `Settings`. It stays a plain function.
#[proc_macro_attribute]
pub fn handler(arguments: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(arguments as Nothing);
    let function = parse_macro_input!(item as ItemFn);
    let name = &function.sig.ident;
    // So that a native build, which has no exports, still finds a wrong signature and counts the function as used.
    let check = quote_spanned!(name.span()=> const _: () = ::onceward_sdk::__private::check(&#name););
    quote! {
        #function
        #check

        #[cfg(target_arch = "wasm32")]
        const _: () = {
            use ::onceward_sdk::__private::guest as __guest;

            struct __Plugin;

            impl __guest::Guest for __Plugin {
                fn describe() -> __guest::Description {
                    __guest::describe(#name, env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
                }

                fn init(__settings: String) -> ::core::result::Result<(), String> {
                    __guest::init(#name, &__settings)
                }

                fn handle(__trigger: __guest::Trigger, __state: Option<__guest::State>) -> __guest::Outcome {
                    __guest::handle(__trigger, __state)
                }
            }

            __guest::bindings::export!(__Plugin with_types_in __guest::bindings);
        };
    }
    .into()
}

/// Derives `Event` for an enum: a variant's name is an `eventType`, and its fields, in camelCase, are the payload's.
///
/// A variant with no fields ignores the payload, and one with a single unnamed field reads the payload as that type.
/// Fields take `#[serde(…)]` attributes.
///
/// | Attribute | On | Meaning |
/// |---|---|---|
/// | `#[event(schema_versions = [1, 2])]` | the enum | The versions that it reads. The default is `[1]`. |
/// | `#[event(rename = "order.created")]` | a variant | Its event type or timer name. |
/// | `#[event(timer)]` | `Variant` | A timer, never an event from Kafka. |
/// | `#[event(timer)]` | `Variant(String)` | Every other timer, by its name. |
/// | `#[event(fallback)]` | `Variant(RawEvent)` | Events of every other schema version. |
#[proc_macro_derive(Event, attributes(event, serde))]
pub fn derive_event(item: TokenStream) -> TokenStream {
    derive(item, event::event)
}

/// Derives `State`, and JSON with camelCase fields. Takes `#[serde(…)]` attributes.
///
/// `#[state(version = 2)]` sets the state version, which is 1 by default. `#[state(from = Earlier)]` reads
/// a state of an older version as `Earlier`, which may have a `from` of its own, and converts it with `From` or
/// `TryFrom`. In its place, `#[state(upgrade = function)]` names a `fn(version: u32, json: &str) -> Result<Self>`.
#[proc_macro_derive(State, attributes(state, serde))]
pub fn derive_state(item: TokenStream) -> TokenStream {
    derive(item, data::state)
}

/// Derives `Settings`. Fields keep their names, and an unknown one is an error. Takes `#[serde(…)]` attributes.
///
/// `#[settings(init = function)]` names a `fn(&mut Self, &mut Init) -> Result<(), String>` that checks the settings
/// and declares the grants that they need.
#[proc_macro_derive(Settings, attributes(settings, serde))]
pub fn derive_settings(item: TokenStream) -> TokenStream {
    derive(item, data::settings)
}

/// Derives serde's two traits, with camelCase fields, for any other type: a part of a state, a payload to emit, a
/// service's reply. Takes `#[serde(…)]` attributes.
#[proc_macro_derive(Data, attributes(serde))]
pub fn derive_data(item: TokenStream) -> TokenStream {
    derive(item, data::data)
}

fn derive(item: TokenStream, expand: fn(&DeriveInput) -> syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    let input = parse_macro_input!(item as DeriveInput);
    let expanded = if input.generics.params.is_empty() {
        expand(&input)
    } else {
        Err(syn::Error::new_spanned(&input.generics, "this type cannot be generic or borrow: use owned fields"))
    };
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}
