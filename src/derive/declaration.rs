//! What a struct and its `#[wire(...)]` attributes say.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::meta::ParseNestedMeta;
use syn::{Attribute, Data, DeriveInput, Error, Expr, Ident, LitInt, LitStr, Result, Type};

pub struct Declaration {
    pub name: Ident,
    /// The valid and the flexible versions of a whole message. A nested struct has neither.
    pub message: Option<(Versions, Versions)>,
    pub members: Vec<Member>,
}

pub struct Member {
    pub name: Ident,
    pub ty: Type,
    pub versions: Versions,
    pub nullable: Option<Versions>,
    pub tag: Option<u32>,
    pub default: Option<Expr>,
    pub classic: bool,
}

#[derive(Clone, Copy)]
pub struct Versions(i16, i16);

impl Versions {
    pub const NONE: Self = Self(0, -1);
    const ALL: Self = Self(0, i16::MAX);

    /// Reads `"3"`, `"3+"` or `"3-5"`.
    fn parse(meta: &ParseNestedMeta) -> Result<Self> {
        let literal: LitStr = meta.value()?.parse()?;
        let text = literal.value();
        let number =
            |digits: &str| digits.parse().map_err(|_| Error::new(literal.span(), "not a version range"));
        Ok(match (text.strip_suffix('+'), text.split_once('-')) {
            (Some(first), _) => Self(number(first)?, i16::MAX),
            (_, Some((first, last))) => Self(number(first)?, number(last)?),
            _ => Self(number(&text)?, number(&text)?),
        })
    }
}

impl ToTokens for Versions {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self(min, max) = self;
        tokens.extend(quote!(Versions::new(#min, #max)));
    }
}

impl Declaration {
    pub fn parse(input: &DeriveInput) -> Result<Self> {
        let Data::Struct(data) = &input.data else {
            return Err(Error::new_spanned(input, "Wire needs a struct"));
        };
        let (mut versions, mut flexible) = (None, Versions::NONE);
        each_option(&input.attrs, |option, meta| {
            match option {
                "versions" => versions = Some(Versions::parse(meta)?),
                "flexible" => flexible = Versions::parse(meta)?,
                _ => return Err(meta.error("expected `versions` or `flexible`")),
            }
            Ok(())
        })?;
        Ok(Self {
            name: input.ident.clone(),
            message: versions.map(|versions| (versions, flexible)),
            members: data.fields.iter().map(Member::parse).collect::<Result<_>>()?,
        })
    }
}

impl Member {
    fn parse(field: &syn::Field) -> Result<Self> {
        let mut member = Self {
            name: field.ident.clone().ok_or_else(|| Error::new_spanned(field, "Wire needs named fields"))?,
            ty: field.ty.clone(),
            versions: Versions::ALL,
            nullable: None,
            tag: None,
            default: None,
            classic: false,
        };
        each_option(&field.attrs, |option, meta| {
            match option {
                "versions" => member.versions = Versions::parse(meta)?,
                "nullable" => member.nullable = Some(Versions::parse(meta)?),
                "tag" => member.tag = Some(meta.value()?.parse::<LitInt>()?.base10_parse()?),
                "default" => member.default = Some(meta.value()?.parse()?),
                "classic" => member.classic = true,
                _ => return Err(meta.error("expected `versions`, `nullable`, `tag`, `default` or `classic`")),
            }
            Ok(())
        })?;
        Ok(member)
    }
}

fn each_option(
    attributes: &[Attribute],
    mut visit: impl FnMut(&str, &ParseNestedMeta) -> Result<()>,
) -> Result<()> {
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("wire")) {
        attribute.parse_nested_meta(|meta| visit(&meta.path.require_ident()?.to_string(), &meta))?;
    }
    Ok(())
}
