//! What the closure that opens a task may return.

use crate::{Bolt, BoxError, Result, Spout};

/// Seals the traits below. No other crate can name this type, so none can implement their method.
#[derive(Debug)]
pub struct Token;

macro_rules! or_result {
    ($into:ident, $role:ident, $refusal:literal) => {
        #[doc = concat!("A [`", stringify!($role), "`], or a `Result` of one. It is sealed.")]
        #[diagnostic::on_unimplemented(message = $refusal)]
        pub trait $into {
            #[doc = concat!("The [`", stringify!($role), "`] itself.")]
            type $role: $role;

            #[doc(hidden)]
            fn into_result(self, _: Token) -> Result<Self::$role>;
        }

        impl<T: $role> $into for T {
            type $role = T;

            fn into_result(self, _: Token) -> Result<T> {
                Ok(self)
            }
        }

        impl<T: $role, E: Into<BoxError>> $into for Result<T, E> {
            type $role = T;

            fn into_result(self, _: Token) -> Result<T> {
                self.map_err(Into::into)
            }
        }
    };
}

or_result!(IntoSpout, Spout, "`{Self}` is neither a `Spout` nor a `Result` of one");
or_result!(IntoBolt, Bolt, "`{Self}` is neither a `Bolt` nor a `Result` of one");
