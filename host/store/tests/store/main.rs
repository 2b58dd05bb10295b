//! One suite for both stores, through the public API.

/// Makes two tests of each function that takes a [`rig::Rig`].
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod postgres {
            $(#[test] fn $test() { super::$test($crate::rig::Rig::on(onceward_tests::Store::postgres())) })*
        }
        mod sqlite {
            $(#[test] fn $test() { super::$test($crate::rig::Rig::on(onceward_tests::Store::sqlite())) })*
        }
    };
}

mod admin;
mod commit;
mod lineup;
mod opening;
mod outbox;
mod plans;
mod retention;
mod rig;
mod tables;
mod waiting;
