//! A batch is far larger than the processor's cache, and an event that had to wait for memory would mostly wait.

use std::ptr;

use branches::{prefetch_read_data, prefetch_write_data};

const LINE: usize = 64;

/// Starts to bring the first bytes of a value into the cache, without waiting for them.
#[inline]
pub fn prefetch<T: ?Sized>(value: &T) {
    lines(ptr::from_ref(value).cast(), size_of_val(value).min(8 * LINE)).for_each(prefetch_read_data::<_, 0>);
}

/// The items, each of which `fetch` has been shown some way ahead. The processor drops prefetches that come in a rush.
#[inline]
pub fn prefetching<I: Iterator + Clone>(items: I, fetch: impl Fn(I::Item)) -> impl Iterator<Item = I::Item> {
    let mut ahead = items.clone();
    ahead.by_ref().take(12).for_each(&fetch);
    items.inspect(move |_| ahead.next().into_iter().for_each(&fetch))
}

/// A [`prefetch`] for what lies just beyond a list's last value, where the next will be written.
#[inline]
pub(crate) fn prefetch_after<T>(last: Option<&T>) {
    let next = last.map(|last| lines(ptr::from_ref(last).wrapping_add(1).cast(), size_of::<T>() + 2 * LINE));
    next.into_iter().flatten().for_each(prefetch_write_data::<_, 0>);
}

#[inline]
fn lines(start: *const u8, length: usize) -> impl Iterator<Item = *const u8> {
    (0..length + LINE - 1).step_by(LINE).map(move |offset| start.wrapping_add(offset))
}
