//! One-line hooks through which production code talks to the simulator.
//!
//! In a production build they compile to nothing, their arguments are never evaluated, and this crate has
//! no dependencies. So rules can use the hooks without reaching any I/O.

#![cfg_attr(madsim, allow(clippy::disallowed_macros))]

use std::any::Any;
use std::fmt::Debug;

/// Marks a rare branch, so that a campaign can tell whether it was ever reached.
#[macro_export]
macro_rules! probe {
    ($name:literal) => {{
        $crate::register!(Probe, $name);
        $crate::with_listener(|listener| listener.probe($name))
    }};
}

/// Asks whether to take a legal but unusual path now. Always `false` in production.
#[macro_export]
macro_rules! buggify {
    ($site:literal) => {
        $crate::with_listener(|listener| listener.buggify($site))
    };
}

/// Asks whether to make a known mistake, to prove that the simulator catches it. Always `false` in production.
#[macro_export]
macro_rules! mutant {
    ($name:literal) => {{
        $crate::register!(Mutant, $name);
        $crate::is_mutant($name)
    }};
}

/// Shows a value to the simulator's trace and checkers.
#[macro_export]
macro_rules! observe {
    ($event:expr) => {
        $crate::with_listener(|listener| listener.observe(&$event))
    };
}

/// What [`observe!`] accepts: the trace prints it, and a checker that knows the type downcasts it.
pub trait Event: Any + Debug {
    /// The name of the event's type. Unlike its `TypeId`, that does not change with the flags of a build.
    fn kind(&self) -> &'static str {
        std::any::type_name::<Self>()
    }
}

impl<T: Any + Debug> Event for T {}

/// The simulator's end of the hooks.
pub trait Listener {
    fn probe(&self, name: &'static str);
    fn buggify(&self, site: &'static str) -> bool;
    fn observe(&self, event: &dyn Event);
}

/// A place in the code that uses a hook, whether or not any run reaches it.
#[cfg(madsim)]
pub enum Site {
    Probe(&'static str),
    Mutant(&'static str),
}

#[cfg(madsim)]
inventory::collect!(Site);

/// Every site in the program, in no particular order. A name may come several times.
#[cfg(madsim)]
pub fn sites() -> impl Iterator<Item = &'static Site> {
    inventory::iter::<Site>.into_iter()
}

#[doc(hidden)]
#[cfg(madsim)]
pub use inventory;

#[doc(hidden)]
#[cfg(madsim)]
#[macro_export]
macro_rules! register {
    ($kind:ident, $name:literal) => {
        $crate::inventory::submit!($crate::Site::$kind($name));
    };
}

#[doc(hidden)]
#[cfg(not(madsim))]
#[macro_export]
macro_rules! register {
    ($kind:ident, $name:literal) => {};
}

#[cfg(madsim)]
thread_local! {
    static MUTANT: std::cell::Cell<&'static str> = const { std::cell::Cell::new("") };
    static LISTENER: std::cell::OnceCell<std::rc::Rc<dyn Listener>> = const { std::cell::OnceCell::new() };
}

/// Sends the hooks of this thread, which is the whole simulation, to `listener`.
#[cfg(madsim)]
pub fn install(listener: std::rc::Rc<dyn Listener>) {
    LISTENER.with(|slot| assert!(slot.set(listener).is_ok(), "a thread runs one simulation"));
}

/// Switches one mutant on for this thread. There is no way to ask which it is, but [`mutant!`].
#[cfg(madsim)]
pub fn mutate(name: &'static str) {
    MUTANT.set(name);
}

#[doc(hidden)]
#[cfg(madsim)]
pub fn is_mutant(name: &str) -> bool {
    MUTANT.get() == name
}

#[doc(hidden)]
#[cfg(not(madsim))]
#[inline(always)]
pub fn is_mutant(_name: &str) -> bool {
    false
}

#[doc(hidden)]
#[cfg(madsim)]
pub fn with_listener<T: Default>(hook: impl FnOnce(&dyn Listener) -> T) -> T {
    LISTENER.with(|slot| slot.get().map(|listener| hook(listener.as_ref())).unwrap_or_default())
}

#[doc(hidden)]
#[cfg(not(madsim))]
#[inline(always)]
pub fn with_listener<T: Default>(_hook: impl FnOnce(&dyn Listener) -> T) -> T {
    T::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_erased_event_still_names_its_own_type() {
        let events: [&dyn Event; 2] = [&1_u8, &true];
        assert_eq!(events.map(|event| event.kind()), ["u8", "bool"]);
    }
}
