use super::*;

fn mutated(text: &str) -> Vec<String> {
    scan(text).unwrap().changes.iter().map(|change| change.apply(text)).collect()
}

fn names(text: &str) -> Vec<String> {
    let name = |change: &Change| format!("{}: {}", change.function, change.what);
    scan(text).unwrap().changes.iter().map(name).collect()
}

#[test]
fn each_ordering_goes_one_step_down_to_what_its_operation_accepts() {
    for (call, from, to) in [
        ("a.load(?)", "SeqCst", &["Acquire"][..]),
        ("a.load(?)", "Acquire", &["Relaxed"]),
        ("a.load(?)", "Relaxed", &[]),
        ("a.store(f(1), ?)", "SeqCst", &["Release"]),
        ("a.store(1, ?)", "Release", &["Relaxed"]),
        ("a.swap(1, ?)", "SeqCst", &["AcqRel"]),
        ("m!{ 'é'; a.swap(1, ?) }", "AcqRel", &["Acquire", "Release"]),
        ("a.compare_exchange(0, 1, ?, Ordering::Relaxed)", "SeqCst", &["AcqRel"]),
        ("a.compare_exchange(0, 1, Ordering::Relaxed, ?)", "SeqCst", &["Acquire"]),
    ] {
        let with = |ordering: &&str| call.replace('?', &format!("atomic::Ordering::{ordering}"));
        assert_eq!(mutated(&with(&from)), Vec::from_iter(to.iter().map(with)));
    }
}

#[test]
fn a_fence_is_removed_with_its_path_or_receiver_and_is_weakened_too() {
    assert_eq!(
        mutated("a; atomic::fence(Ordering::SeqCst);"),
        ["a; ();", "a; atomic::fence(Ordering::AcqRel);"]
    );
    assert_eq!(mutated("compiler_fence(Ordering::Release);"), ["();"]);
    assert_eq!(mutated("T { fenced: self.barrier.heavy() }"), ["T { fenced: true }"]);
    assert!(mutated("fn heavy() {} use sync::{Ordering, fence};").is_empty());
}

#[test]
fn comments_strings_and_other_enums_are_left_alone() {
    let text = r##"
        /// a.load(Ordering::Acquire)
        fn f() { /* fence(Ordering::SeqCst) */ g(r#"a.load(Ordering::Acquire)"#, Frame::Release) }
    "##;
    assert!(mutated(text).is_empty());
}

#[test]
fn only_what_no_shipped_build_compiles_is_passed_over() {
    let is_scanned = |cfg: &str| {
        let text = format!("#[{cfg}] fn f<A, B>() {{ b.light() }} fn g() {{ b.light() }}");
        let names = names(&text);
        assert_eq!(names.last().unwrap(), "g: light removed");
        names.len() == 2
    };
    for cfg in ["cfg(test)", "cfg(all(unix, eyewall_loom))", "cfg(any(test, doctest,))"] {
        assert!(!is_scanned(cfg), "{cfg}");
    }
    for cfg in ["cfg(not(test))", "cfg(any(test, unix))", "cfg(not(unix))", "cfg_attr(test, a)"] {
        assert!(is_scanned(cfg), "{cfg}");
    }
    let text = "fn f() { #[cfg(test)] b.light(); T { #[cfg(test)] a: b.light(), c: b.heavy() } }";
    assert_eq!(names(text), ["f: heavy removed"]);
}

#[test]
fn a_change_is_named_for_the_function_that_it_is_in() {
    let text = "fn outer(f: fn(u8)) { fn inner() { b.light() } if x { b.heavy(); } }";
    assert_eq!(names(text), ["inner: light removed", "outer: heavy removed"]);
}

#[test]
fn an_ordering_under_another_name_is_refused() {
    for text in [
        "use atomic::Ordering::{Relaxed, Acquire};",
        "use atomic::Ordering::*;",
        "use atomic::{Ordering as O};",
        "use atomic::fence as wall;",
        "bells.iter().for_each(Doorbell::ring);",
        "const STRONG: Ordering = Ordering::SeqCst;",
    ] {
        assert!(scan(text).is_err(), "{text}");
    }
    assert!(scan("use atomic::{AtomicU8, Ordering::Relaxed};").is_ok());
}
