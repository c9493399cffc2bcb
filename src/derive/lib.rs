//! `#[derive(Wire)]`: turns a struct's declaration into its encoder, decoder, defaults and schema.
//!
//! The attributes are documented with the codec, in `klamm-protocol`, the only crate that uses this one.

mod declaration;

use declaration::{Declaration, Member, Versions};
use proc_macro2::TokenStream;
use quote::quote;

#[proc_macro_derive(Wire, attributes(wire))]
pub fn derive_wire(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = syn::parse_macro_input!(input as syn::DeriveInput);
    Declaration::parse(&input).map_or_else(syn::Error::into_compile_error, |found| expand(&found)).into()
}

fn expand(declaration: &Declaration) -> TokenStream {
    let Declaration { name, members, .. } = declaration;
    let label = name.to_string();
    let names = members.iter().map(|member| &member.name);
    let defaults = members.iter().map(default_value);
    let schemas = members.iter().map(schema);
    let (put, get) = (encoder(members), decoder(members));
    let throttle_time = members.iter().any(|member| member.name == "throttle_time_ms").then(|| {
        quote! {
            fn throttle_time_ms(&mut self) -> Option<&mut i32> {
                Some(&mut self.throttle_time_ms)
            }
        }
    });
    let message = declaration.message.map(|(versions, flexible)| {
        quote! {
            impl Message for #name {
                const SCHEMA: &'static Schema =
                    &Schema { name: #label, versions: #versions, flexible: #flexible, fields: FIELDS };

                #throttle_time
            }
        }
    });
    quote! {
        const _: () = {
            use crate::codec::*;

            const FIELDS: &[FieldSchema] = &[#(#schemas),*];

            impl Default for #name {
                fn default() -> Self {
                    Self { #(#names: #defaults),* }
                }
            }

            impl Field for #name {
                const TYPE: Type = Type::Struct(FIELDS);

                fn put(&self, writer: &mut Writer, format: Format) {
                    #put
                }

                fn get(reader: &mut Reader, format: Format) -> Result<Self, DecodeError> {
                    #get
                }
            }

            #message
        };
    }
}

fn default_value(member: &Member) -> TokenStream {
    match &member.default {
        Some(value) => quote!(#value),
        None if member.nullable.is_some() => quote!(Some(Default::default())),
        None => quote!(Default::default()),
    }
}

fn schema(member: &Member) -> TokenStream {
    let Member { ty, versions, classic, .. } = member;
    let name = member.name.to_string().replace("r#", "");
    let nullable = member.nullable.unwrap_or(Versions::NONE);
    let tag = member.tag.map_or_else(|| quote!(None), |tag| quote!(Some(#tag)));
    quote! {
        FieldSchema {
            name: #name,
            ty: <#ty as Field>::TYPE,
            versions: #versions,
            nullable: #nullable,
            tag: #tag,
            classic: #classic,
        }
    }
}

fn member_format(member: &Member) -> TokenStream {
    if member.classic { quote!(format.classic()) } else { quote!(format) }
}

fn put_member(member: &Member) -> TokenStream {
    let (name, format) = (&member.name, member_format(member));
    match member.nullable {
        Some(nullable) => quote!(put_option(&self.#name, writer, #format, #nullable)),
        None => quote!(self.#name.put(writer, #format)),
    }
}

fn get_member(member: &Member) -> TokenStream {
    let (name, format) = (&member.name, member_format(member));
    match member.nullable {
        Some(nullable) => quote!(value.#name = get_option(reader, #format, #nullable)?),
        None => quote!(value.#name = Field::get(reader, #format)?),
    }
}

fn encoder(members: &[Member]) -> TokenStream {
    let plain = members.iter().filter(|member| member.tag.is_none()).map(|member| {
        let (versions, put) = (member.versions, put_member(member));
        quote!(if #versions.contains(format.version) { #put; })
    });
    // Tags go out in ascending order, and only when they differ from their defaults.
    let mut tagged: Vec<&Member> = members.iter().filter(|member| member.tag.is_some()).collect();
    tagged.sort_by_key(|member| member.tag);
    let present: Vec<TokenStream> = tagged
        .iter()
        .map(|member| {
            let (Member { name, ty, versions, .. }, default) = (member, default_value(member));
            quote!(#versions.contains(format.version) && <#ty as PartialEq>::ne(&self.#name, &#default))
        })
        .collect();
    let tags = tagged.iter().map(|member| member.tag);
    let puts = tagged.iter().map(|member| put_member(member));
    quote! {
        #(#plain)*
        if format.flexible {
            writer.unsigned_varint(0 #(+ u32::from(#present))*);
            #(if #present { writer.tagged(#tags, |writer| #puts); })*
        }
    }
}

fn decoder(members: &[Member]) -> TokenStream {
    let (tagged, plain): (Vec<&Member>, Vec<&Member>) =
        members.iter().partition(|member| member.tag.is_some());
    let plain = plain.iter().map(|member| {
        let (versions, get) = (member.versions, get_member(member));
        quote!(if #versions.contains(format.version) { #get; })
    });
    let tagged = tagged.iter().map(|member| {
        let (Member { tag, versions, .. }, get) = (member, get_member(member));
        quote!(if tag == #tag && #versions.contains(format.version) { #get; })
    });
    quote! {
        let mut value = Self::default();
        #(#plain)*
        if format.flexible {
            reader.tagged(&mut |tag, reader| {
                #(#tagged)*
                Ok(())
            })?;
        }
        Ok(value)
    }
}
