//! One-line hooks through which production code talks to the simulator.
//!
//! In a production build they compile to nothing, and their arguments are never evaluated. This
//! crate has no dependencies, so that rules can use the hooks without reaching any I/O.

#![cfg_attr(madsim, allow(clippy::disallowed_macros))]

use std::any::Any;
use std::fmt::Debug;

/// Marks a rare branch, so that a campaign can tell whether it was ever reached.
#[macro_export]
macro_rules! probe {
    ($name:literal) => {
        $crate::with_listener(|listener| listener.probe($name))
    };
}

/// Asks whether to take a legal but unusual path now. Always `false` in production.
#[macro_export]
macro_rules! buggify {
    ($site:literal) => {
        $crate::with_listener(|listener| listener.buggify($site))
    };
}

/// Shows a value to the simulator's trace and checkers.
#[macro_export]
macro_rules! observe {
    ($event:expr) => {
        $crate::with_listener(|listener| listener.observe(&$event))
    };
}

/// What [`observe!`] accepts: the trace prints it, and a checker that knows the type downcasts it.
pub trait Event: Any + Debug {}

impl<T: Any + Debug> Event for T {}

/// The simulator's end of the hooks.
pub trait Listener {
    fn probe(&self, name: &'static str);
    fn buggify(&self, site: &'static str) -> bool;
    fn observe(&self, event: &dyn Event);
}

#[cfg(madsim)]
thread_local! {
    static LISTENER: std::cell::OnceCell<std::rc::Rc<dyn Listener>> = const { std::cell::OnceCell::new() };
}

/// Sends the hooks of this thread, which is the whole simulation, to `listener`.
#[cfg(madsim)]
pub fn install(listener: std::rc::Rc<dyn Listener>) {
    LISTENER.with(|slot| assert!(slot.set(listener).is_ok(), "a thread runs one simulation"));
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
