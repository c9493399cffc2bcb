//! Who a client is and what it may do: SASL exchanges, principals and ACLs.
//!
//! Nothing here has a socket, a clock or randomness of its own. A message about a failure is for the log, and never
//! quotes what a client sent or a secret.

mod authorizer;
pub mod jaas;
pub mod jwt;
mod mapping;
mod principal;
pub mod sasl;
pub mod scram;
#[cfg(test)]
mod tests;
mod tokens;

pub use authorizer::Judge;
pub use mapping::PrincipalRules;
pub use principal::Principal;
pub use tokens::TokenKey;

/// In a time that depends only on the lengths.
fn is_equal(one: &[u8], other: &[u8]) -> bool {
    subtle::ConstantTimeEq::ct_eq(one, other).into()
}
