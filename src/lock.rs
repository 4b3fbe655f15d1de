//! Locks a mutex without handling poisoning at each call.

use std::sync::{Mutex, MutexGuard};

/// A release build aborts on a panic, so none of its mutexes is ever poisoned.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("not poisoned")
}
