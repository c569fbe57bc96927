//! The `Tuple` derive. Use it through `eyewall-runtime`, which documents it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{
    Data, DeriveInput, Error, Field, Fields, Ident, Lifetime, Type, parse_quote,
    visit_mut::VisitMut,
};

/// Lets a struct or an enum travel as a tuple. Each field must be a tuple type itself, or a serde
/// type that is marked `#[tuple(serde)]`.
#[proc_macro_derive(Tuple, attributes(tuple))]
pub fn derive_tuple(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    syn::parse(input).and_then(expand).unwrap_or_else(Error::into_compile_error).into()
}

/// Names a field's type the way a stream does: with `'static` for what it borrows from the lane.
struct MakeStatic;

impl VisitMut for MakeStatic {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        *lifetime = Lifetime::new("'static", lifetime.span());
    }
}

/// Returns the tuple type that a field travels as.
fn tuple_type(field: &Field) -> Result<Type, Error> {
    let mut is_serde = false;
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("tuple")) {
        attribute.parse_nested_meta(|option| {
            is_serde = option.path.is_ident("serde");
            if is_serde { Ok(()) } else { Err(option.error("the only option is `serde`")) }
        })?;
    }
    let mut ty = field.ty.clone();
    MakeStatic.visit_type_mut(&mut ty);
    Ok(if is_serde { parse_quote!(::eyewall_runtime::tuple::Serde<#ty>) } else { ty })
}

/// A struct, or one variant of an enum.
struct Shape {
    label: String,
    /// Binds its fields to `bindings`, or builds it from them.
    pattern: TokenStream,
    bindings: Vec<Ident>,
    labels: Vec<String>,
    types: Vec<Type>,
}

impl Shape {
    fn new(name: &Ident, path: TokenStream, fields: &Fields) -> Result<Self, Error> {
        let members: Vec<_> = fields.members().collect();
        let bindings: Vec<_> = (0..members.len()).map(|n| format_ident!("__field{n}")).collect();
        let types = fields.iter().map(tuple_type).collect::<Result<_, _>>()?;
        Ok(Self {
            label: name.to_string(),
            pattern: quote!(#path { #(#members: #bindings),* }),
            labels: members.iter().map(|member| quote!(#member).to_string()).collect(),
            bindings,
            types,
        })
    }
}

fn shapes(input: &DeriveInput) -> Result<Vec<Shape>, Error> {
    let name = &input.ident;
    match &input.data {
        Data::Struct(data) => Ok(vec![Shape::new(name, quote!(#name), &data.fields)?]),
        Data::Enum(data) if (1..=256).contains(&data.variants.len()) => {
            let variants = data.variants.iter().map(|variant| (&variant.ident, &variant.fields));
            variants.map(|(own, fields)| Shape::new(own, quote!(#name::#own), fields)).collect()
        }
        _ => {
            let advice = "only a struct, or an enum of 1 to 256 variants, can derive `Tuple`";
            Err(Error::new_spanned(name, advice))
        }
    }
}

fn expand(input: DeriveInput) -> Result<TokenStream, Error> {
    let (name, shapes) = (&input.ident, shapes(&input)?);
    let (owner, view) = match (input.generics.params.len(), input.generics.lifetimes().count()) {
        (0, 0) => (quote!(#name), quote!(#name)),
        (1, 1) => (quote!(#name<'static>), quote!(#name<'lane>)),
        _ => {
            let advice = "a `Tuple` may have one lifetime and no other parameter";
            return Err(Error::new_spanned(&input.generics, advice));
        }
    };
    let (tuple, is_enum) = (quote!(::eyewall_runtime::tuple), matches!(input.data, Data::Enum(_)));
    let fields = quote!(#tuple::fields);

    let [mut schemas, mut sizes, mut writes, mut reads] = [const { Vec::new() }; 4];
    for (Shape { label, pattern, bindings, labels, types }, index) in shapes.iter().zip(0..=u8::MAX)
    {
        let (start, tag) = (usize::from(is_enum), is_enum.then_some(index).into_iter());
        schemas.push(quote! {
            #fields::schema(#label, &[#((#labels, <#types as #tuple::Tuple>::schema())),*])
        });
        sizes.push(quote!(#pattern => {
            let end = #start;
            #(let end = #fields::end::<#types>(end, #bindings);)*
            end
        }));
        writes.push(quote!(#pattern => {
            #(#fields::write::<u8>(&#tag, bytes, at)?;)*
            #(#fields::write::<#types>(#bindings, bytes, at)?;)*
        }));
        reads.push(quote!({
            #(let #bindings = #fields::read::<#types>(bytes, at)?;)*
            #pattern
        }));
    }
    let (schema, read) = if is_enum {
        let (label, indices) = (name.to_string(), 0..=u8::MAX);
        let read = quote!(match #fields::read::<u8>(bytes, at)? {
            #(#indices => #reads)*
            #[allow(unreachable_patterns)]
            _ => return ::std::result::Result::Err(#fields::no_variant()),
        });
        (quote!(::std::format!("{}({})", #label, [#(#schemas),*].join(" | "))), read)
    } else {
        (schemas.remove(0), reads.remove(0))
    };
    let types = shapes.iter().flat_map(|shape| &shape.types);

    Ok(quote! {
        #[automatically_derived]
        impl #tuple::Tuple for #owner {
            type View<'lane> = #view;

            const ALIGN: usize = #fields::align(&[#(<#types as #tuple::Tuple>::ALIGN),*]);

            fn schema() -> ::std::string::String {
                #schema
            }

            #[inline]
            fn size(value: &Self::View<'_>) -> usize {
                match value { #(#sizes)* }
            }

            #[inline]
            fn write(
                value: &Self::View<'_>,
                bytes: &mut [u8],
            ) -> ::std::result::Result<(), #tuple::TupleError> {
                let at = &mut 0;
                match value { #(#writes)* }
                ::std::result::Result::Ok(())
            }

            #[inline]
            fn read(bytes: &[u8]) -> ::std::result::Result<Self::View<'_>, #tuple::TupleError> {
                let at = &mut 0;
                let value = #read;
                #fields::finish(value, bytes, *at)
            }
        }
    })
}
