//! Tests over real sockets on loopback. Each runs on both drivers.

/// Makes a module for each function, with a test for each driver.
macro_rules! on_both_drivers {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn io_uring() {
                crate::rig::run(eyewall_net::Driver::IoUring, super::$test);
            }

            #[test]
            fn epoll() {
                crate::rig::run(eyewall_net::Driver::Epoll, super::$test);
            }
        }
    )+};
}

mod connections;
mod faults;
mod lanes;
mod leaving;
mod patterns;
mod processes;
mod raw;
mod relay;
mod restarts;
mod rig;
mod sessions;
mod settings;
mod strangers;
mod tasks;
#[cfg(feature = "tls")]
mod tls;
