//! The `Tuple` derive. Use it through `eyewall-runtime`, which documents it.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Lifetime, Type, visit_mut::VisitMut};

/// Lets a struct travel as a tuple. Each field must be a tuple type itself.
#[proc_macro_derive(Tuple)]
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

fn expand(input: DeriveInput) -> Result<TokenStream, Error> {
    let name = &input.ident;
    let Data::Struct(data) = &input.data else {
        let advice = "only a struct can derive `Tuple`; send an enum as `Serde<T>`";
        return Err(Error::new_spanned(name, advice));
    };
    let (owner, view) = match (input.generics.params.len(), input.generics.lifetimes().count()) {
        (0, 0) => (quote!(#name), quote!(#name)),
        (1, 1) => (quote!(#name<'static>), quote!(#name<'lane>)),
        _ => {
            let advice = "a `Tuple` struct may have one lifetime and no other parameter";
            return Err(Error::new_spanned(&input.generics, advice));
        }
    };
    let members: Vec<_> = data.fields.members().collect();
    let labels = members.iter().map(|member| quote!(#member).to_string());
    let mut types: Vec<Type> = data.fields.iter().map(|field| field.ty.clone()).collect();
    types.iter_mut().for_each(|ty| MakeStatic.visit_type_mut(ty));
    let label = name.to_string();
    let tuple = quote!(::eyewall_runtime::tuple);

    Ok(quote! {
        impl #tuple::Tuple for #owner {
            type View<'lane> = #view;

            const ALIGN: usize = #tuple::fields::align(&[#(<#types as #tuple::Tuple>::ALIGN),*]);

            fn schema() -> ::std::string::String {
                #tuple::fields::schema(#label, &[#((#labels, <#types as #tuple::Tuple>::schema())),*])
            }

            #[inline]
            fn size(value: &Self::View<'_>) -> usize {
                let end = 0;
                #(let end = #tuple::fields::end::<#types>(end, &value.#members);)*
                end
            }

            #[inline]
            fn write(
                value: &Self::View<'_>,
                bytes: &mut [u8],
            ) -> ::std::result::Result<(), #tuple::TupleError> {
                let at = &mut 0;
                #(#tuple::fields::write::<#types>(&value.#members, bytes, at)?;)*
                ::std::result::Result::Ok(())
            }

            #[inline]
            fn read(bytes: &[u8]) -> ::std::result::Result<Self::View<'_>, #tuple::TupleError> {
                let at = &mut 0;
                let value = #name { #(#members: #tuple::fields::read::<#types>(bytes, at)?),* };
                #tuple::fields::finish(value, bytes, *at)
            }
        }
    })
}
